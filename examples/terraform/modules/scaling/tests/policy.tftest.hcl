run "the_policies_are_the_librarys" {
  command = plan

  module {
    source = "./tests/cases"
  }

  assert {
    condition     = output.compared > 0 && length(output.differences) == 0
    error_message = join("\n", concat(["The module and package scaling differ."], output.differences))
  }
}

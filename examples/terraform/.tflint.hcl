plugin "terraform" {
  enabled = true
  preset  = "all"
}

# Each stack keeps the variables that both have in a file of their own.
rule "terraform_standard_module_structure" {
  enabled = false
}

terraform {
  required_version = ">= 1.9" # for validations that read a second variable
}

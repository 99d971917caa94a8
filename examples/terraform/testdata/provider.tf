# The endpoint and the credentials come from the environment.
provider "aws" {
  skip_metadata_api_check = true
  max_retries             = 1 # moto answers a call that it lacks with a 500
}

#!/bin/sh
# Checks the stacks and modules with tofu and tflint, on a copy: first on a mock
# provider, and then on moto. TOFU_PLUGIN_DIR may name an offline plugin folder, laid
# out as HOST/hashicorp/aws/VERSION/PLATFORM. Without it, tofu downloads the provider.
# Arguments choose what is checked, as in: check.sh modules/policy moto
set -eu

# Nothing here should call AWS. If something tried, it would find no account.
for name in $(env | sed -n 's/^\(AWS_[A-Z0-9_]*\)=.*/\1/p; s/^\(TF_VAR_[A-Za-z0-9_]*\)=.*/\1/p'); do
	unset "$name"
done
export AWS_ENDPOINT_URL=http://127.0.0.1:1 AWS_EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1:1 \
	AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1 \
	AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null \
	CHECKPOINT_DISABLE=1 TFLINT_DISABLE_VERSION_CHECK=1 TF_IN_AUTOMATION=1 TF_CLI_ARGS=-no-color
unset TF_DATA_DIR

fail() {
	echo "check.sh: $1" >&2
	exit 1
}

for tool in tofu tflint; do
	command -v "$tool" >/dev/null || fail "$tool is not on PATH: install it"
done

here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
mkdir "$work/source"

# A stack that was applied from the checkout has state and settings, which are not ours to test.
tar -C "$here" -cf - --exclude='.terraform*' --exclude='*.tfstate*' --exclude='*.tfvars*' . | tar -C "$work/source" -xf -

if [ -z "${TOFU_PLUGIN_DIR:-}" ]; then
	cp "$here/fargate/versions.tf" "$work"
	tofu -chdir="$work" init -input=false -backend=false >/dev/null
	TOFU_PLUGIN_DIR=$work/.terraform/providers
fi
for provider in "$TOFU_PLUGIN_DIR"/*/hashicorp/aws/*/*/; do
	[ -d "$provider" ] || fail "TOFU_PLUGIN_DIR has no HOST/hashicorp/aws/VERSION/PLATFORM: $TOFU_PLUGIN_DIR"
done

# An override uses the provider where it lies. After an init, every command would hash its gigabyte again.
export TF_CLI_CONFIG_FILE="$work/tofurc"
cat >"$TF_CLI_CONFIG_FILE" <<END
provider_installation {
  dev_overrides { "hashicorp/aws" = "$(cd "$provider" && pwd)" }
}
END

cd "$work/source"
tofu fmt -check -diff -recursive
for file in modules/*/versions.tf modules/internal/*/versions.tf */versions.tf; do
	tofu -chdir="${file%/*}" get >/dev/null
	tflint --chdir="${file%/*}" --config="$PWD/.tflint.hcl"
done

[ $# -gt 0 ] || set -- modules/internal/*/tests modules/*/tests fargate asg moto
for part; do
	part=${part%/tests}
	echo "== $part"
	if [ "$part" = moto ]; then
		go test -C "$here" -count 1 -timeout 20m -v -tags interop -run OnMoto .
	else
		tofu -chdir="$part" test # which validates first
	fi
done

#!/bin/sh
# Checks the stacks and modules with tofu and tflint, on a copy and with a mock
# provider. TOFU_PLUGIN_DIR may name an offline plugin folder, laid out as
# HOST/hashicorp/aws/VERSION/PLATFORM. Without it, tofu downloads the provider.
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

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
mkdir "$work/source" "$work/plugins"

# A stack that was applied from the checkout has state and settings, which are not ours to test.
tar -C "$(dirname "$0")" -cf - --exclude='.terraform*' --exclude='*.tfstate*' --exclude='*.tfvars*' . | tar -C "$work/source" -xf -

if [ -n "${TOFU_PLUGIN_DIR:-}" ]; then
	export TF_CLI_CONFIG_FILE=/dev/null # its mirrors and cache have no part here
	# The folder may file the provider under another registry than the one that tofu assumes.
	tofu -chdir="$work/source/modules/worker" get >/dev/null
	host=$(tofu -chdir="$work/source/modules/worker" providers -no-color | sed -n 's|.*provider\[\(.*\)/hashicorp/aws\].*|\1|p' | head -n 1)
	for package in "$TOFU_PLUGIN_DIR"/*/hashicorp/aws/*/*/; do
		[ -d "$package" ] || fail "TOFU_PLUGIN_DIR has no HOST/hashicorp/aws/VERSION/PLATFORM: $TOFU_PLUGIN_DIR"
		package=$(cd "$package" && pwd)
		link=$work/plugins/$host/hashicorp/aws/${package##*/hashicorp/aws/}
		mkdir -p "$(dirname "$link")"
		[ -e "$link" ] || ln -s "$package" "$link"
	done
	set -- -plugin-dir="$work/plugins"
else
	export TF_PLUGIN_CACHE_DIR="${TF_PLUGIN_CACHE_DIR:-$work/plugins}" TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE=1
	set --
fi

cd "$work/source"
tofu fmt -check -diff -recursive
for dir in modules/scaling modules/worker fargate asg; do
	echo "== $dir"
	tofu -chdir="$dir" init -input=false -backend=false "$@" >/dev/null
	tofu -chdir="$dir" validate
	tflint --chdir="$dir" --config="$PWD/.tflint.hcl"
	tofu -chdir="$dir" test
done

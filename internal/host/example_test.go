package host_test

import (
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/host"
)

func ExampleEnv_Attach() {
	vars := map[string]string{"ECS_AGENT_URI": "http://127.0.0.1:1/api/task-1"}
	cfg := host.Env{Getenv: func(name string) string { return vars[name] }}.Attach(aws.Config{})

	fmt.Println(host.Of(cfg).Getenv("ECS_AGENT_URI"))
	// Output: http://127.0.0.1:1/api/task-1
}

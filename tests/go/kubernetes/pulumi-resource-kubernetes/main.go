// The Kubernetes provider's own command embeds generated files that its module lacks.
// They hold the schema, which a Python program does not ask for.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	provider.Serve("kubernetes", "4.24.1", []byte("{}"), nil)
}

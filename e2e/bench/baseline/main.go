// Command baseline is what the benchmarks hold Drover against. It makes only the Kubernetes calls that a job needs,
// keeps no record, and ends at the first error.
//
// It takes the path of a kubeconfig, and a job from each line of its input. It prints "done" once it has connected,
// and after each job:
//
//	grow NODES           creates Nodes, and waits until they are ready
//	replace SURGE        replaces every Node, so many at a time
//	follow PODS_PER_NODE from now on creates the Nodes that pending pods need
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: baseline KUBECONFIG")
	}
	ctx := context.Background()
	c := connect(ctx, os.Args[1])
	jobs := map[string]func(context.Context, int){"grow": c.grow, "replace": c.replace, "follow": c.follow}
	fmt.Println("done")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var (
			name   string
			number int
		)
		if _, err := fmt.Sscan(input.Text(), &name, &number); err != nil || jobs[name] == nil || number < 1 {
			log.Fatalf("%q is no job; use grow, replace or follow, and a positive number", input.Text())
		}
		jobs[name](ctx, number)
		fmt.Println("done")
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

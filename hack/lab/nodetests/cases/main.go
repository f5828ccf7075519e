//go:build suite

// Cases is Kubernetes' node tests as a program, with Ginkgo's flags. Command nodetests lays their
// files into the two packages below this one, and builds it.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"os"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"k8s.io/kubernetes/test/e2e/framework"

	_ "github.com/podrig/podrig/hack/lab/nodetests/cases/common"
	_ "github.com/podrig/podrig/hack/lab/nodetests/cases/lifecycle"
)

// outcome stands in for a testing.T. RunSpecs also returns what it is told.
type outcome struct{}

func (outcome) Fail() {}

func main() {
	framework.RegisterCommonFlags(flag.CommandLine)
	framework.RegisterClusterFlags(flag.CommandLine)
	flag.StringVar(&framework.TestContext.NodeName, "node-name", "", "the node to bind each pod to")
	flag.StringVar(&framework.TestContext.BearerToken, "token", "", "the token for the API server at -host")
	list := flag.Bool("list", false, "print the cases as JSON, and run none")
	flag.Parse()
	if *list {
		printCases()
		return
	}
	framework.TestContext.NodeE2E = true // there is no scheduler
	framework.AfterReadingAllFlags(&framework.TestContext)
	gomega.RegisterFailHandler(framework.Fail)
	if !ginkgo.RunSpecs(outcome{}, "node") {
		os.Exit(1)
	}
}

// printCases is needed because Ginkgo's own report does not say which cases are ordered.
func printCases() {
	type testCase struct{ Name, File, Group string }
	var cases []testCase
	for _, spec := range ginkgo.PreviewSpecs("node").SpecReports {
		c := testCase{Name: spec.FullText(), File: spec.FileName(), Group: spec.FullText()}
		if spec.IsInOrderedContainer {
			c.Group = strings.Join(spec.ContainerHierarchyTexts, " ")
		}
		cases = append(cases, c)
	}
	if err := json.NewEncoder(os.Stdout).Encode(cases); err != nil {
		log.Fatal(err)
	}
}

package probes_test

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podrig/podrig/contrib/kube/probes"
)

func ExampleValidate() {
	c := v1.Container{LivenessProbe: &v1.Probe{
		ProbeHandler:     v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(8080)}},
		SuccessThreshold: 2,
	}}
	fmt.Println(probes.Validate(field.NewPath("spec", "containers").Index(0), c).ToAggregate())
	// Output: spec.containers[0].livenessProbe.successThreshold: Invalid value: 2: must be 1
}

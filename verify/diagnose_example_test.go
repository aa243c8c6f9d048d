package verify_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/verify"
)

func ExampleDiagnose() {
	client, err := inspect.NewClient(inspect.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	node := corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "solo", Labels: map[string]string{"kubernetes.io/arch": "amd64"}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}},
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Status: corev1.PodStatus{Phase: corev1.PodPending}}

	result, err := verify.Diagnose(context.Background(), []verify.Pod{{Object: pod}}, verify.Options{Client: client, Nodes: []corev1.Node{node}})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(result.Result, result.Findings[0].Check)
	fmt.Println(result.Findings[0].Message)
	// Output:
	// fail unschedulable
	// pod web (Pending): 0/1 nodes are available: 1 node(s) had untolerated taint dedicated:NoSchedule
}

// Package deploy holds the deployment examples, and the tests that run the built programs as an
// operator would: on a secured cluster, beside other Kafka clients, and in containers.
package deploy

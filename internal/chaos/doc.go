// Package chaos holds the fault test. It runs several processes of each service, strikes them in
// mid-transaction, and compares what they committed with a batch calculation.
//
// Each process reaches Kafka, MySQL and Redis through proxies that can hold a message back. A fault
// first catches a message of work in progress, and counts only if it did. The seed fixes the traffic
// and the list of faults, but not their timing.
//
// `go test` makes a short run on the shared test servers, and `make chaos` a long one on three
// brokers of its own. docs/guarantees.md describes the faults.
package chaos

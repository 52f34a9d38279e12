package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// tutorialBlocks returns the tutorial's code blocks of one language.
func tutorialBlocks(t *testing.T, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, "../../docs/tutorial.md"), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func TestTutorialsGoBlocksAddUpToTheProgramAndItsTest(t *testing.T) {
	_, program, _ := strings.Cut(read(t, "main.go"), "package main")
	want := "package main" + program + "\n" + read(t, "main_test.go")
	if got := strings.Join(tutorialBlocks(t, "go"), "\n"); got != want {
		t.Errorf("the tutorial has\n%s\nbut the files have\n%s", got, want)
	}
}

func TestTutorialShowsWhatLocalReadsAndPrints(t *testing.T) {
	const input = "testdata/payments.jsonl"
	if got := strings.Join(tutorialBlocks(t, "json"), ""); got != read(t, input) {
		t.Errorf("the tutorial's input is\n%s\nwhich is not %s", got, input)
	}
	program := service.Service[struct{}]{Name: "cardfraud", Build: func(b *topology.Builder, _ *struct{}, _ *service.Env) error {
		build(b)
		return nil
	}}
	var stdout, stderr strings.Builder
	if code := program.Run(t.Context(), []string{"local", "payments=" + input}, nil, &stdout, &stderr); code != 0 {
		t.Fatalf("exit code %d: %s", code, &stderr)
	}
	if want := strings.Join(tutorialBlocks(t, "text"), ""); stdout.String() != want {
		t.Errorf("local printed\n%s\nbut the tutorial shows\n%s", &stdout, want)
	}
}

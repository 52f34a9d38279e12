package cli

import (
	"fmt"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/millrace-go/millrace/internal/flagfile"
)

// valueFromFile lets any flag take its value from a file, which is how containers are given
// secrets: beside a flag's variable X, X_FILE names the file. The command line overrides it.
func valueFromFile(parsed *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	for _, plain := range flag.Envs {
		variable := plain + "_FILE"
		path := os.Getenv(variable)
		ownFlag := slices.ContainsFunc(parsed.Flags(), func(f *kong.Flag) bool { return slices.Contains(f.Envs, variable) })
		if path == "" || ownFlag {
			continue
		}
		if os.Getenv(plain) != "" {
			return nil, fmt.Errorf("both %s and %s are set; unset one", plain, variable)
		}
		return flagfile.Value(variable, path)
	}
	return nil, nil
}

// Package flagfile lets any flag take its value from a file, which is how containers are given
// secrets: beside a flag's variable X, X_FILE names the file.
package flagfile

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Option adds the _FILE variables to a parser. The command line overrides them.
func Option() kong.Option { return kong.Resolvers(kong.ResolverFunc(resolve)) }

func resolve(parsed *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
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
		data, err := os.ReadFile(path)
		if err != nil { // without the path, which may be the secret itself, given by mistake
			return nil, fmt.Errorf("%s: %w; want the name of a readable file", variable, errors.Unwrap(err))
		}
		value := strings.TrimRight(string(data), "\r\n")
		if value == "" {
			return nil, fmt.Errorf("%s: %s is empty", variable, path)
		}
		return value, nil
	}
	return nil, nil
}

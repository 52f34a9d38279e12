// Package flagfile reads the files that flags and variables name: secrets and certificates.
package flagfile

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of the file that setting names, as UTF-8 without a byte order mark. Its
// error leaves the path out, which may be the secret itself, given by mistake.
func Read(setting, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; want the name of a readable file", setting, errors.Unwrap(err))
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// Value is [Read] for a file that holds one value. It drops the line ends around it.
func Value(setting, path string) (string, error) {
	data, err := Read(setting, path)
	value := strings.Trim(string(data), "\r\n")
	if err == nil && value == "" {
		err = fmt.Errorf("%s: %s is empty", setting, path)
	}
	return value, err
}

package codec_test

import (
	"encoding/binary"
	"fmt"

	"github.com/millrace-go/millrace/codec"
)

func ExampleBinary() {
	type before struct {
		Name   string
		Visits int32
	}
	type after struct {
		Visits  int64
		Page    string `millrace:"Name"`
		Bounces int
	}
	stored, _ := codec.Binary[before]().Append(nil, &before{"/home", 3})

	var page after
	err := codec.Binary[after]().Decode(stored, &page)
	fmt.Printf("%+v %v\n", page, err)
	// Output: {Visits:3 Page:/home Bounces:0} <nil>
}

func ExampleKey() {
	type account struct {
		Region string
		ID     int64
	}
	accounts := codec.Key[account]()
	data, _ := accounts.Append(nil, &account{"eu", 7})
	data = append(data, "suffix"...)

	var key account
	rest, _ := accounts.DecodePrefix(data, &key)
	fmt.Println(accounts.Name(), key, string(rest))
	// Output: key({Region string; ID int64}) {eu 7} suffix
}

func ExampleNullable() {
	type user struct {
		Name string `json:"name"`
	}
	users := codec.Nullable(codec.JSON[user]())
	for _, data := range [][]byte{[]byte(`{"name":"a"}`), nil} {
		var value *user
		err := users.Decode(data, &value)
		fmt.Println(value, err)
	}
	// Output:
	// &{a} <nil>
	// <nil> <nil>
}

// This is the format of Java's LongSerializer.
func ExampleNew() {
	long := codec.New("java-long",
		func(dst []byte, n *int64) ([]byte, error) {
			return binary.BigEndian.AppendUint64(dst, uint64(*n)), nil
		},
		func(data []byte, n *int64) error {
			if data == nil {
				return codec.ErrNull
			}
			if len(data) != 8 {
				return fmt.Errorf("a long has %d bytes; want 8", len(data))
			}
			*n = int64(binary.BigEndian.Uint64(data))
			return nil
		})

	data, _ := long.Append(nil, new(int64(258)))
	var n int64
	err := long.Decode(data, &n)
	fmt.Printf("%x %d %v\n", data, n, err)
	// Output: 0000000000000102 258 <nil>
}

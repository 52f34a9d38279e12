package replica

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/sqlkit"
)

// check reports all that is wrong with the server's settings and the account.
func (s *session) check() error {
	if s.variables["log_bin"] != "ON" {
		return errors.New("the binlog is off; restart the server with --log-bin --binlog-format=ROW")
	}
	var errs []error
	set := "SET PERSIST"
	if s.maria {
		set = "SET GLOBAL"
	}
	for _, want := range [...][2]string{{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_value_options", ""}} {
		if is := s.variables[want[0]]; is != want[1] {
			errs = append(errs, fmt.Errorf("%s is %s; run %s %s = '%s', and have writers reconnect", want[0], is, set, want[0], want[1]))
		}
	}
	if v := s.variables; v["read_only"] == "ON" && cmp.Or(v["log_replica_updates"], v["log_slave_updates"]) == "OFF" {
		errs = append(errs, errors.New("this replica keeps its source's changes out of its binlog; restart it with --log-slave-updates"))
	}

	status, err := s.logStatus()
	if sqlkit.ErrorNumber(err) == sqlkit.PrivilegeNeeded {
		err = fmt.Errorf("the user may not see the binlog's position; run GRANT REPLICATION CLIENT ON *.* TO %s", s.account)
	}
	errs = append(errs, err)
	link, err := s.server.connect(s.ctx, s.facts, status.Position, nil)
	if err == nil {
		link.close()
	}
	return errors.Join(append(errs, err)...)
}

// checkLogged refuses a database that the binlog's filters leave out.
func (s *session) checkLogged(database string) error {
	status, err := s.logStatus()
	if sqlkit.ErrorNumber(err) == sqlkit.PrivilegeNeeded {
		return nil // check says so
	}
	lists := func(names string) bool {
		return slices.ContainsFunc(strings.Split(names, ","), func(name string) bool { return s.sameName(name, database) })
	}
	if status.only != "" && !lists(status.only) || status.only == "" && lists(status.except) {
		return fmt.Errorf("the binlog leaves out database %s; restart the server with other --binlog-do-db or --binlog-ignore-db", database)
	}
	return err
}

func (f *facts) sameName(a, b string) bool { return a == b || f.foldsCase && strings.EqualFold(a, b) }

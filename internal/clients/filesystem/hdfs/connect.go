// Package hdfs registers hdfs:// paths. Import it for that alone.
package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"regexp"
	"strconv"
	"strings"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
)

func init() { filesystem.Register(filesystem.Driver{Check: check, Connect: connect}, "hdfs") }

const defaultPort = "8020"

var hostForm = regexp.MustCompile(`^([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?$`)

func check(l filesystem.Location) (spi.Reach, error) {
	if l.Host == "" {
		return spi.EveryNode, nil
	}
	hosts := strings.Split(l.Host, ",")
	for _, host := range hosts {
		if !hostForm.MatchString(host) {
			return 0, errors.New("write hdfs://namenode:8020/path, hdfs://nameservice/path or hdfs:///path; the user comes from HADOOP_USER_NAME")
		}
	}
	return clients.Certificates{}.Reach(hosts...), nil
}

// nameNodes returns the addresses that the host of a URL stands for.
func nameNodes(host string, conf hadoopconf.HadoopConf) []string {
	addresses := conf.NamenodesForNameservice(host)
	if host == "" {
		addresses = conf.Namenodes()
	} else if addresses == nil {
		addresses = strings.Split(host, ",")
	}
	for i, address := range addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			addresses[i] = address + ":" + defaultPort
		}
	}
	return addresses
}

// configure reads the files and variables that Hadoop's own client does.
func configure(host string) (options hdfs.ClientOptions, conf hadoopconf.HadoopConf, err error) {
	if conf, err = hadoopconf.LoadFromEnvironment(); err != nil {
		return options, nil, fmt.Errorf("the Hadoop configuration cannot be read: %w", err)
	}
	options = hdfs.ClientOptionsFromConf(conf)
	if options.Addresses = nameNodes(host, conf); len(options.Addresses) == 0 {
		return options, nil, errors.New("hdfs:/// needs fs.defaultFS in the folder that HADOOP_CONF_DIR names; or write hdfs://namenode:8020/")
	}
	if file := os.Getenv("HADOOP_TOKEN_FILE_LOCATION"); file != "" {
		if options.Token, err = hdfs.LoadDelegationTokenFile(file); err != nil {
			return options, nil, fmt.Errorf("HADOOP_TOKEN_FILE_LOCATION: %w", err)
		}
	} else if options.KerberosClient != nil {
		return options, nil, errors.New("the Hadoop configuration asks for Kerberos, which weir cannot log in to; " +
			"get a delegation token with `hdfs fetchdt FILE`, and set HADOOP_TOKEN_FILE_LOCATION to that file")
	}
	if options.User = os.Getenv("HADOOP_USER_NAME"); options.User == "" {
		current, err := user.Current()
		if err != nil {
			return options, nil, fmt.Errorf("set HADOOP_USER_NAME, as this process has no user name: %w", err)
		}
		options.User = current.Username
	}
	options.DatanodeRecovery = true
	return options, conf, nil
}

func connect(ctx context.Context, l filesystem.Location) (filesystem.System, error) {
	options, conf, err := configure(l.Host)
	if err != nil {
		return nil, spi.Fatal(err)
	}
	life, end := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, end)()
	options.NamenodeDialFunc, options.DatanodeDialFunc = filesystem.Dialer(life), filesystem.Dialer(life)
	s := &system{location: l, life: life, end: end}
	if s.client, err = hdfs.NewClient(options); err != nil {
		end()
		return nil, s.failure("connect to", "/", err)
	}
	context.AfterFunc(life, func() { _ = s.client.Close() })
	// A name node that takes a connection and then does not answer fails one call. The next goes to another.
	for range options.Addresses {
		if s.defaults, err = s.client.ServerDefaults(); err == nil {
			break
		}
	}
	if err != nil {
		end()
		return nil, s.failure("connect to", "/", err)
	}
	if replicas, _ := strconv.Atoi(conf["dfs.replication"]); replicas > 0 {
		s.defaults.Replication = replicas
	}
	return s, nil
}

type remoteError interface {
	error
	hdfs.Error
}

// failure puts an error of the library into the terms of [filesystem.System].
func (s *system) failure(action, path string, err error) error {
	if err == nil {
		return nil
	}
	if inner, wrapped := errors.AsType[*fs.PathError](err); wrapped {
		err = inner.Err
	}
	remote, answered := errors.AsType[remoteError](err)
	switch {
	case answered:
		reason, _, _ := strings.Cut(remote.Message(), "\n") // A stack trace follows.
		exception := remote.Exception()[strings.LastIndexByte(remote.Exception(), '.')+1:]
		err = filesystem.Outage{Cause: fmt.Errorf("%s: %s", exception, cmp.Or(reason, remote.Desc()))}
		if kind := lasting[exception]; kind != nil {
			err = filesystem.Explained(kind, err.Error())
		}
	case err == fs.ErrPermission: //nolint:errorlint // The library's own value, not a socket's refusal.
		err = filesystem.Explained(err, "permission denied to the user "+s.client.User()+"; HADOOP_USER_NAME chooses another")
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrInvalid):
		err = filesystem.Outage{Cause: err}
	}
	return &fs.PathError{Op: action, Path: s.location.Name(path), Err: err}
}

// lasting has the exceptions that trying again does not end.
var lasting = map[string]error{
	"AccessControlException": fs.ErrPermission, "InvalidToken": fs.ErrPermission, "FileNotFoundException": fs.ErrNotExist,
	"InvalidPathException": fs.ErrInvalid, "ParentNotDirectoryException": fs.ErrInvalid,
}

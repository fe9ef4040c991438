package filesystem

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
)

// Driver is the code behind a scheme.
type Driver struct {
	// Check looks at a location without any I/O, and says where in a cluster it means the same.
	Check func(l Location) (spi.Reach, error)
	// Connect makes a system that lasts until it is closed. ctx bounds only the call.
	Connect func(ctx context.Context, l Location) (System, error)
}

var drivers = map[string]Driver{}

// Register is for an init function.
func Register(driver Driver, schemes ...string) {
	for _, scheme := range schemes {
		drivers[scheme] = driver
	}
}

// Location is a path on some system.
type Location struct {
	// Scheme is empty for the local disk. Host is a server, a cluster's name or a bucket.
	Scheme, Host string
	// Path is absolute and uses slashes.
	Path    string
	Account clients.AWS
	reach   spi.Reach
}

// urlForm also takes file:/path, as Hadoop writes it.
var urlForm = regexp.MustCompile(`(?is)^(?:([a-z][a-z0-9+.-]+)://([^/]*)|(file|hdfs):)(/.*)?$`)

// Locate reads a plain path or a URL, and does no I/O. As in Hadoop, the path in a URL is taken as it is written, so it
// can be a glob; only file: URLs have %XX escapes. Errors do not repeat a URL, in case there is a password in it.
func Locate(written string, account clients.AWS) (Location, error) {
	l := Location{Path: written, Account: account}
	if parts := urlForm.FindStringSubmatch(written); parts != nil {
		l.Scheme, l.Host, l.Path = strings.ToLower(parts[1]+parts[3]), parts[2], parts[4]
	}
	if l.Scheme == "" || l.Scheme == "file" {
		return l.onDisk()
	}
	driver, known := drivers[l.Scheme]
	if !known {
		return Location{}, fmt.Errorf("%s:// is not a file system that this binary knows; the stock one takes a plain path, file://, hdfs:// and s3://", l.Scheme)
	}
	l.Path = path.Clean("/" + l.Path)
	var err error
	if l.reach, err = driver.Check(l); err != nil {
		return Location{}, err
	}
	return l, nil
}

func (l Location) onDisk() (Location, error) {
	name := l.Path
	if l.Scheme != "" {
		if l.Host != "" && l.Host != "localhost" || name == "" {
			return Location{}, errors.New("a file: URL names no host, and so has three slashes, as in file:///var/log")
		}
		if plain, err := url.PathUnescape(name); err == nil {
			name = plain
		}
		if filepath.VolumeName(name[1:]) != "" {
			name = name[1:] // file:///C:/out
		}
	}
	name, err := filepath.Abs(name)
	return Location{Path: filepath.ToSlash(name)}, err
}

// LocateOption is [Locate] for a step's options: the account's, and one called path.
func LocateOption(written string, account clients.AWS) (Location, error) {
	l, err := Locate(written, account)
	if err != nil {
		err = &spi.OptionError{Option: "path", Err: err}
	} else if account != (clients.AWS{}) && !strings.HasPrefix(l.Scheme, "s3") {
		err = spi.BadOption("path", "region, endpoint, profile and the keys are for a path that starts with s3://")
	}
	return l, errors.Join(err, account.Check())
}

// Local reports whether the location is on this machine's disk.
func (l Location) Local() bool { return l.Scheme == "" }

// Reach says where in a cluster a step can run that uses the location.
func (l Location) Reach() spi.Reach { return l.reach }

// Name returns how users write a path on the same system.
func (l Location) Name(path string) string {
	if l.Local() {
		return path
	}
	return l.Scheme + "://" + l.Host + path
}

func (l Location) String() string { return l.Name(l.Path) }

// Connect makes a system that lasts until it is closed. ctx bounds only the call.
func (l Location) Connect(ctx context.Context) (System, error) {
	if l.Local() {
		return Local(), nil
	}
	return drivers[l.Scheme].Connect(ctx, l)
}

// Obey closes a system if ctx ends before the returned function is called.
func Obey(ctx context.Context, system System) (release func() bool) {
	return context.AfterFunc(ctx, func() { _ = system.Close() })
}

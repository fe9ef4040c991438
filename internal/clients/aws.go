package clients

import (
	"errors"
	"net/url"

	"github.com/weir/weir/plugin/spi"
)

// AWS are the options of a step that talks to one of Amazon's services. They are here, and not in the package that
// uses them, so that a step can declare them without linking Amazon's library.
type AWS struct {
	Region       string `weir:"region" doc:"The AWS region; by default that of AWS_REGION or the profile."`
	Endpoint     string `weir:"endpoint" doc:"The URL of a server to use in place of Amazon's; by default AWS_ENDPOINT_URL."`
	Profile      string `weir:"profile" doc:"The profile in the shared AWS configuration files."`
	AccessKey    string `weir:"access_key" doc:"The AWS access key id; by default the keys come from the environment, the profile or the machine's role."`
	SecretKey    string `weir:"secret_key,secret" doc:"The secret of access_key."`
	SessionToken string `weir:"session_token,secret" doc:"The token that goes with temporary keys."`
}

// Check is for a Plan method.
func (a AWS) Check() error {
	var problems []error
	if (a.AccessKey == "") != (a.SecretKey == "") || a.SessionToken != "" && a.AccessKey == "" {
		problems = append(problems, spi.BadOption("access_key", "access_key and secret_key go together, and session_token needs both"))
	}
	u, err := url.Parse(a.Endpoint)
	if a.Endpoint != "" && (err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https") {
		problems = append(problems, spi.BadOption("endpoint", "write it as https://host:port, with no user or password"))
	}
	return errors.Join(problems...)
}

// Reach returns where a step with these options can run.
func (a AWS) Reach() spi.Reach {
	if u, err := url.Parse(a.Endpoint); err == nil && a.Endpoint != "" {
		return Certificates{}.Reach(u.Hostname())
	}
	return spi.EveryNode
}

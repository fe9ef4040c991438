package sqldb

import (
	"cmp"
	"net/url"
	"os"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/internal/clients"
)

// setPostgresTLS rewrites a dsn's parameters so that TLS which is asked for is verified, which libpq's `require` is
// not. It returns false if the user has asked that nothing be verified.
func setPostgresTLS(options url.Values, given clients.Certificates) (verifies bool) {
	files := map[string]string{"sslrootcert": given.CAFile, "sslcert": given.CertFile, "sslkey": given.KeyFile}
	for name, path := range files {
		if path != "" {
			options.Set(name, path)
		}
	}
	mode := cmp.Or(options.Get("sslmode"), os.Getenv("PGSSLMODE"))
	namesFiles := options.Get("sslrootcert") != "" || options.Get("sslcert") != ""
	switch mode {
	case skipVerify:
		options.Set("sslmode", "require")
		return false
	case "require":
		options.Set("sslmode", "verify-full")
	case "", "allow", "prefer", "disable":
		if given.Given() || namesFiles && mode != "disable" {
			options.Set("sslmode", "verify-full")
		}
	}
	return true
}

// settlePostgresTLS does the same for what only the parsed configuration shows, such as a service file's `require`.
func settlePostgresTLS(config *pgconn.Config, verifies bool) {
	tries := append([]*pgconn.FallbackConfig{{Host: config.Host, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
	for _, try := range tries {
		secure := try.TLSConfig
		isOptional := slices.ContainsFunc(tries, func(other *pgconn.FallbackConfig) bool {
			return other.Host == try.Host && other.TLSConfig == nil
		})
		switch {
		case isOptional:
		case !verifies:
			secure.InsecureSkipVerify, secure.VerifyPeerCertificate = true, nil
		case secure.VerifyPeerCertificate == nil: // verify-ca has a check of its own
			secure.InsecureSkipVerify, secure.ServerName = false, try.Host
		}
	}
}

// Package aws configures the clients of Amazon's services, and of servers that speak their protocols.
package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
)

// anyRegion is what requests are signed for where a server of another maker has no regions.
const anyRegion = "us-east-1"

// Config completes the options from the environment and the shared files, as the AWS command line does. It makes no
// request, and its errors are [spi.Fatal]. The region is empty if nothing names one and the server is Amazon's.
func Config(ctx context.Context, account clients.AWS, transport ...func(*http.Transport)) (aws.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithLogger(logging.Nop{}), config.WithRegion(account.Region), config.WithSharedConfigProfile(account.Profile),
	}
	if account.AccessKey != "" {
		keys := credentials.NewStaticCredentialsProvider(account.AccessKey, account.SecretKey, account.SessionToken)
		options = append(options, config.WithCredentialsProvider(keys))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return loaded, spi.Fatal(fmt.Errorf("the AWS settings cannot be read: %w", err))
	}
	loaded.HTTPClient = newHTTPClient(loaded.HTTPClient, transport)
	if account.Endpoint != "" {
		loaded.BaseEndpoint = &account.Endpoint
	}
	if loaded.BaseEndpoint != nil {
		loaded.Region = cmp.Or(loaded.Region, anyRegion)
	}
	return loaded, nil
}

// Code returns the service's own name for an error, such as NoSuchKey, or "" if the service did not answer.
func Code(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

// IsDenied reports whether the service refused the keys, or does not let them do what was asked.
func IsDenied(err error) bool {
	switch Code(err) {
	case "AccessDenied", "AccessDeniedException", "Forbidden", "InvalidAccessKeyId", "SignatureDoesNotMatch",
		"InvalidSignatureException", "UnrecognizedClientException":
		return true
	}
	return false
}

package outside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"unicode"

	"github.com/tarn/tarn/objstore"
)

// Glue is the Config.URL of AWS Glue.
const Glue = "glue"

// Config says where an outside catalog is, and how to log in. Its errors name the command line's flags.
type Config struct {
	// URL is Glue, or that of a REST catalog without the /v1.
	URL string
	// Warehouse chooses among the server's catalogs. For Glue it is a catalog id.
	Warehouse string
	// Prefix is for a REST catalog that names none itself.
	Prefix string
	// Headers are NAME=VALUE, and go with every call.
	Headers []string

	// Token gives a bearer token as it is now.
	Token func() string
	// ClientID and ClientSecret are OAuth2 client credentials, for TokenURL or else the catalog's own route.
	ClientID        string
	ClientSecret    func() string
	TokenURL, Scope string
	// SigV4 is the AWS service as which calls to a REST catalog are signed.
	SigV4 string
	// Region is for SigV4 and Glue, and Endpoint replaces Amazon's for Glue.
	Region, Endpoint string

	// S3 has Tarn's own AWS keys, and says how to reach a table's files where the catalog does not.
	S3 objstore.Config
}

func (c Config) isGlue() bool { return strings.EqualFold(strings.TrimSpace(c.URL), Glue) }

// String names the catalog, the same however the flags are spelled. It holds no secret.
func (c Config) String() string {
	name, _ := c.address()
	if warehouse := strings.TrimSpace(cmp.Or(c.Warehouse, c.Prefix)); warehouse != "" {
		name += " (" + warehouse + ")"
	}
	return name
}

// Try logs in to the catalog and makes a call that changes nothing.
func (c Config) Try(ctx context.Context) error {
	service, err := c.service(nil)
	if err != nil {
		return err
	}
	return service.try(ctx)
}

// Check reports a mistake in the configuration, and calls nobody.
func (c Config) Check() error {
	_, addressErr := c.address()
	_, headerErr := c.header()
	oauth, sigV4 := c.ClientID != "" || c.ClientSecret != nil, c.SigV4 != ""
	switch {
	case addressErr != nil || headerErr != nil:
		return cmp.Or(addressErr, headerErr)
	case c.isGlue() && (oauth || sigV4 || c.Token != nil || c.Prefix != ""):
		return errors.New("--catalog glue logs in with the AWS keys of --s3-credentials, and takes no token, client id, --catalog-sigv4 or --catalog-prefix")
	case !c.isGlue() && c.Endpoint != "":
		return errors.New("--catalog-endpoint is for --catalog glue")
	case oauth && sigV4 || c.Token != nil && (oauth || sigV4):
		return errors.New("give the catalog one login: --catalog-client-id, a token, or --catalog-sigv4")
	case oauth && c.ClientID == "":
		return errors.New("the catalog's client secret needs --catalog-client-id")
	case oauth && c.ClientSecret == nil:
		return errors.New("--catalog-client-id needs TARN_CATALOG_CLIENT_SECRET or --catalog-client-secret-file")
	case !oauth && (c.TokenURL != "" || c.Scope != ""):
		return errors.New("--catalog-token-url and --catalog-scope need --catalog-client-id")
	case sigV4:
		_, err := c.region()
		return err
	case c.Region != "" && !c.isGlue():
		return errors.New("--catalog-region is for --catalog glue and --catalog-sigv4")
	case c.TokenURL != "":
		_, err := tidyURL("--catalog-token-url", c.TokenURL)
		return err
	}
	return nil
}

func (c Config) service(bucket objstore.Bucket) (service, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	// Check has tried all three.
	address, _ := c.address()
	header, _ := c.header()
	region, _ := c.region()
	client := newClient(address, header)
	var err error
	switch {
	case c.isGlue():
		client.login, err = newSigV4(Glue, region, c.S3)
		return newGlue(client, strings.TrimSpace(c.Warehouse), bucket), err
	case c.SigV4 != "":
		client.login, err = newSigV4(strings.ToLower(strings.TrimSpace(c.SigV4)), region, c.S3)
	case c.Token != nil:
		client.login = bearer(c.Token)
	case c.ClientID != "":
		client.login = newOAuth(c, client)
	}
	return newREST(client, strings.TrimSpace(c.Warehouse), strings.TrimSpace(c.Prefix)), err
}

// address returns the URL that calls start with.
func (c Config) address() (string, error) {
	if !c.isGlue() {
		address, err := tidyURL("--catalog", c.URL)
		if err != nil {
			return "", fmt.Errorf("%w; or else builtin or glue", err)
		}
		return strings.TrimSuffix(address, "/v1"), nil
	}
	region, err := c.region()
	switch {
	case err != nil:
		return "", err
	case c.Endpoint != "":
		return tidyURL("--catalog-endpoint", c.Endpoint)
	case strings.HasPrefix(region, "cn-"):
		return "https://glue." + region + ".amazonaws.com.cn", nil
	default:
		return "https://glue." + region + ".amazonaws.com", nil
	}
}

var (
	regionName = regexp.MustCompile(`^[a-z0-9-]+$`)
	headerName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

func (c Config) region() (string, error) {
	region := strings.ToLower(strings.TrimSpace(cmp.Or(c.Region, c.S3.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))))
	if !regionName.MatchString(region) {
		return "", errors.New("the catalog needs an AWS region, such as eu-west-1: give --catalog-region")
	}
	return region, nil
}

// tidyURL never quotes what it refuses, which may hold a password.
func tidyURL(flag, text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return "", fmt.Errorf("%s must be an http:// or https:// URL", flag)
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return "", fmt.Errorf("%s must be a URL with no login and no query, which have flags of their own", flag)
	}
	u.Host = strings.ToLower(u.Host)
	return strings.TrimRight(u.String(), "/"), nil
}

func (c Config) header() (http.Header, error) {
	header := http.Header{}
	for _, text := range c.Headers {
		cut := strings.IndexAny(text, "=:")
		name, value := strings.TrimSpace(text[:max(cut, 0)]), strings.TrimSpace(text[cut+1:])
		switch {
		case !headerName.MatchString(name) || strings.ContainsFunc(value, unicode.IsControl):
			return nil, errors.New("--catalog-header must be NAME=VALUE")
		case strings.EqualFold(name, "Authorization"):
			return nil, errors.New("--catalog-header is not for secrets: use TARN_CATALOG_TOKEN or --catalog-token-file")
		}
		header.Add(name, value)
	}
	return header, nil
}

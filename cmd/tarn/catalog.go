package main

import (
	"errors"
	"reflect"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic"
)

// catalogFlags say which Iceberg catalog holds the topics' tables, and how to log in to it.
type catalogFlags struct {
	outside             tabletopic.OutsideCatalog
	token, clientSecret secretFlag
}

func (f *catalogFlags) register(flags *pflag.FlagSet) {
	c := &f.outside
	flags.StringVar(&c.URL, "catalog", "builtin", "the Iceberg catalog for new tables: builtin, glue, or the `URL` of a REST catalog")
	flags.StringVar(&c.Warehouse, "catalog-warehouse", "", "the REST catalog's warehouse, or Glue's catalog id")
	flags.StringVar(&c.Prefix, "catalog-prefix", "", "the prefix in the REST catalog's paths (default: what the catalog says)")
	flags.StringSliceVar(&c.Headers, "catalog-header", nil, "an HTTP header for every call to the catalog, as `NAME=VALUE`")
	f.token.register(flags, "catalog-token", "a bearer token for the catalog")
	flags.StringVar(&c.ClientID, "catalog-client-id", "", "log in to the catalog as this OAuth2 client")
	f.clientSecret.register(flags, "catalog-client-secret", "that client's secret")
	flags.StringVar(&c.TokenURL, "catalog-token-url", "", "the `URL` that gives OAuth2 tokens (default: the catalog's /v1/oauth/tokens)")
	flags.StringVar(&c.Scope, "catalog-scope", "", "the OAuth2 scope to ask for (default: catalog)")
	flags.StringVar(&c.SigV4, "catalog-sigv4", "", "sign calls to the REST catalog as this AWS `service`, such as glue or s3tables")
	flags.StringVar(&c.Region, "catalog-region", "", "the AWS region of the catalog (default: the bucket's)")
	flags.StringVar(&c.Endpoint, "catalog-endpoint", "", "the `URL` of Glue (default: Amazon's)")
}

// open returns the outside catalog, or nil for the built-in one. s3 describes Tarn's bucket.
func (f *catalogFlags) open(log *zap.Logger, s3 objstore.Config) (*tabletopic.OutsideCatalog, error) {
	c := f.outside
	var tokenErr, secretErr error
	c.Token, tokenErr = f.token.open(log)
	c.ClientSecret, secretErr = f.clientSecret.open(log)
	if err := errors.Join(tokenErr, secretErr); err != nil {
		return nil, err
	}
	if strings.EqualFold(strings.TrimSpace(c.URL), "builtin") {
		if c.URL = ""; !reflect.ValueOf(c).IsZero() {
			return nil, errors.New("the --catalog-* flags and TARN_CATALOG_* variables are for an outside catalog: give its --catalog too")
		}
		return nil, nil
	}
	c.S3 = s3
	return &c, c.Check()
}

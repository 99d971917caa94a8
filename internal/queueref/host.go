package queueref

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// hostPattern matches sqs.REGION.DOMAIN with its FIPS and VPC forms, and the legacy REGION.queue.DOMAIN.
var hostPattern = regexp.MustCompile(`(?:^|\.)(?:sqs(-fips)?\.([a-z0-9-]+)\.(vpce\.)?|([a-z0-9-]+)\.queue\.)([a-z0-9.-]+)$`)

// domains has the two domains of each partition, from the SDK's partitions.json. True marks the dual-stack one.
var domains = map[string]bool{
	"amazonaws.com": false, "api.aws": true,
	"amazonaws.com.cn": false, "api.amazonwebservices.com.cn": true,
	"amazonaws.eu": false, "api.amazonwebservices.eu": true,
	"c2s.ic.gov": false, "api.aws.ic.gov": true,
	"sc2s.sgov.gov": false, "api.aws.scloud": true,
	"cloud.adc-e.uk": false, "api.cloud-aws.adc-e.uk": true,
	"csp.hci.ic.gov": false, "api.aws.hci.ic.gov": true,
}

// awsHost is what the name of one of AWS's hosts says. It is zero for any other host.
type awsHost struct {
	region               string
	fips, dualStack, vpc bool
}

func parseHost(name string) awsHost {
	name = strings.TrimSuffix(name, ".")
	if name == "queue.amazonaws.com" { // from before SQS had a second Region
		return awsHost{region: "us-east-1"}
	}
	if m := hostPattern.FindStringSubmatch(name); m != nil {
		if dualStack, ok := domains[m[5]]; ok {
			return awsHost{region: cmp.Or(m[2], m[4]), fips: m[1] != "", dualStack: dualStack, vpc: m[3] != ""}
		}
	}
	return awsHost{}
}

// HostMismatch returns a sentence that names the setting to change, if a client
// with these options would not call the host in the queue's URL. The SDK never
// reads that host: it goes by the Region and its own settings. Nothing is dialled.
//
// It returns "" for a Region's ordinary host, current or legacy. SQS issues such
// URLs through every endpoint, so they do not say which one the user wants.
func (r Ref) HostMismatch(ctx context.Context, o sqs.Options) string {
	queue, err := url.Parse(r.URL)
	if r.URL == "" || err != nil {
		return ""
	}
	r.InRegion(&o)
	called, ok := endpoint(ctx, o)
	if !ok || address(called) == address(queue) {
		return ""
	}
	settings := missingSettings(queue, o)
	if len(settings) == 0 {
		return ""
	}
	return fmt.Sprintf("the queue's URL names %s, but calls go to %s: to call the URL's host, %s", queue.Host, called.Host, strings.Join(settings, " and "))
}

func missingSettings(queue *url.URL, o sqs.Options) (settings []string) {
	host := parseHost(queue.Hostname())
	if host.region == "" || host.vpc {
		return []string{"set AWS_ENDPOINT_URL_SQS=" + queue.Scheme + "://" + queue.Host}
	}
	if host.fips && !usesFIPS(o) {
		settings = append(settings, "set AWS_USE_FIPS_ENDPOINT=true")
	}
	if host.dualStack && !usesDualStack(o) {
		settings = append(settings, "set AWS_USE_DUALSTACK_ENDPOINT=true")
	}
	if len(settings) > 0 && o.BaseEndpoint != nil { // the SDK refuses either together with an endpoint
		settings = append(settings, "unset AWS_ENDPOINT_URL and AWS_ENDPOINT_URL_SQS")
	}
	return settings
}

// endpoint asks the client's resolver where calls go. If that fails, so does each call, with the reason.
func endpoint(ctx context.Context, o sqs.Options) (_ *url.URL, ok bool) {
	if o.EndpointResolver != nil { //nolint:staticcheck // whoever still sets the deprecated resolver has chosen the host
		return nil, false
	}
	resolver := o.EndpointResolverV2
	if resolver == nil {
		resolver = sqs.NewDefaultEndpointResolverV2()
	}
	e, err := resolver.ResolveEndpoint(ctx, sqs.EndpointParameters{
		Region: &o.Region, Endpoint: o.BaseEndpoint, UseFIPS: aws.Bool(usesFIPS(o)), UseDualStack: aws.Bool(usesDualStack(o)),
	})
	return &e.URI, err == nil
}

func usesFIPS(o sqs.Options) bool {
	return o.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled
}

func usesDualStack(o sqs.Options) bool {
	return o.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled
}

// address is a URL's host and port, written the same way however the URL had them.
func address(u *url.URL) string {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	return strings.ToLower(u.Hostname()) + ":" + cmp.Or(u.Port(), port)
}

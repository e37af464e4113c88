package aws

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// pricesTimeout keeps a network without a route to the Price List API from holding up the catalog.
	pricesTimeout = 90 * time.Second
	bareMetal     = "Compute Instance (bare metal)"
)

// addPrices fills in what it can of the presets, which are by their instance types.
func (p *Provider) addPrices(ctx context.Context, presets map[string]*v1.Preset) error {
	ctx, cancel := context.WithTimeout(ctx, pricesTimeout)
	defer cancel()
	spotErr := p.addSpotPrices(ctx, presets)
	if strings.HasPrefix(p.Config.GetRegion(), "us-gov-") {
		// GovCloud has no Price List API.
		return spotErr
	}
	// Some bare metal is listed only as dedicated, at a price that may be a tenth higher.
	for _, kind := range [][2]string{{"Compute Instance", "Shared"}, {bareMetal, "Shared"}, {bareMetal, "Dedicated"}} {
		if err := p.addOnDemandPrices(ctx, presets, kind[0], kind[1]); err != nil {
			return errors.Join(spotErr, err)
		}
	}
	return spotErr
}

// addSpotPrices takes the dearest of the cluster's zones, since a preset has one price.
func (p *Provider) addSpotPrices(ctx context.Context, presets map[string]*v1.Preset) error {
	type market struct{ instanceType, zone string }
	latest := map[market]types.SpotPrice{}
	// A history that starts now has the prices that are in force.
	input := &ec2.DescribeSpotPriceHistoryInput{ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"}, StartTime: new(time.Now())}
	err := eachPage(func(token *string) (*string, error) {
		input.NextToken = token
		page, err := p.describeSpotPriceHistory(ctx, input)
		if err != nil {
			return nil, err
		}
		for _, price := range page.SpotPriceHistory {
			key := market{string(price.InstanceType), awssdk.ToString(price.AvailabilityZone)}
			if !awssdk.ToTime(price.Timestamp).Before(awssdk.ToTime(latest[key].Timestamp)) {
				latest[key] = price
			}
		}
		return page.NextToken, nil
	})
	if err != nil {
		return err
	}
	for key, price := range latest {
		used := slices.ContainsFunc(p.Config.GetSubnets(), func(s *configv1.AwsSubnet) bool { return s.GetZone() == key.zone })
		perHour, err := strconv.ParseFloat(awssdk.ToString(price.SpotPrice), 64)
		if preset := presets[key.instanceType]; used && err == nil && preset != nil {
			preset.PreemptiblePricePerHour = new(max(perHour, preset.GetPreemptiblePricePerHour()))
		}
	}
	return nil
}

func (p *Provider) addOnDemandPrices(ctx context.Context, presets map[string]*v1.Preset, family, tenancy string) error {
	input := &pricing.GetProductsInput{ServiceCode: new("AmazonEC2"), MaxResults: new(int32(100))}
	for _, term := range [][2]string{
		{"regionCode", p.Config.GetRegion()},
		{"productFamily", family},
		{"tenancy", tenancy},
		{"operatingSystem", "Linux"},
		{"preInstalledSw", "NA"},
		{"capacitystatus", "Used"},
		{"marketoption", "OnDemand"},
	} {
		input.Filters = append(input.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: new(term[0]), Value: new(term[1])})
	}
	return eachPage(func(token *string) (*string, error) {
		input.NextToken = token
		page, err := p.getProducts(ctx, input)
		if err != nil {
			return nil, err
		}
		for _, document := range page.PriceList {
			instanceType, perHour, err := parseProduct(document)
			if err != nil {
				return nil, fmt.Errorf("read a product of the Price List: %w", err)
			}
			if preset := presets[instanceType]; preset != nil && preset.PricePerHour == nil && perHour > 0 {
				preset.PricePerHour = &perHour
			}
		}
		return page.NextToken, nil
	})
}

// parseProduct returns the price in the region's one currency.
func parseProduct(document string) (instanceType string, perHour float64, _ error) {
	var parsed struct {
		Product struct{ Attributes struct{ InstanceType string } }
		Terms   struct {
			OnDemand map[string]struct {
				PriceDimensions map[string]struct{ PricePerUnit map[string]json.Number }
			}
		}
	}
	if err := json.Unmarshal([]byte(document), &parsed); err != nil {
		return "", 0, err
	}
	for _, term := range parsed.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			for _, amount := range dimension.PricePerUnit {
				price, _ := amount.Float64()
				perHour = max(perHour, price)
			}
		}
	}
	return parsed.Product.Attributes.InstanceType, perHour, nil
}

package awstest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// The account's images. Each has a root volume of 20 GiB that outlives its instance unless a launch says otherwise.
const (
	Image    = "ami-0000000000000a064"
	ARMImage = "ami-0000000000000a264"
	// UEFIImage can't boot on the older types.
	UEFIImage = "ami-00000000000000ef1"
)

func describeImage(id string) reply {
	architecture := map[string]string{Image: "x86_64", ARMImage: "arm64", UEFIImage: "x86_64"}[id]
	if architecture == "" {
		return refusal("ec2:", "InvalidAMIID.NotFound", "There is no such image.")
	}
	volume := tag("item", leaf("deviceName", "/dev/sda1"), tag("ebs", leaf("volumeSize", 20), leaf("deleteOnTermination", false)))
	image := tag("item", leaf("imageId", id), leaf("imageState", "available"), leaf("architecture", architecture), leaf("enaSupport", true),
		leaf("rootDeviceType", "ebs"), leaf("rootDeviceName", "/dev/sda1"), tag("blockDeviceMapping", volume))
	if id == UEFIImage {
		image.at("bootMode").Text = "uefi"
	}
	return asReply(http.StatusOK, tag("DescribeImagesResponse", tag("imagesSet", image)))
}

// OnDemandPrices are made up, and so are the Spot prices: a quarter of these in zone a, half in b, and all in c.
var OnDemandPrices = map[string]float64{"m6i.large": 0.1, "m6i.xlarge": 0.2, "m6g.large": 0.08, "g4dn.xlarge": 0.6, "m6i.metal": 6}

// spotPrices has a page for each zone, and in each an older price too.
func spotPrices(token string) reply {
	page, _ := strconv.Atoi(token)
	history := tag("spotPriceHistorySet")
	for name, price := range OnDemandPrices {
		for stamp, share := range map[string]float64{"2026-02-01T00:00:00Z": 0.25 * float64(int(1)<<page), "2026-01-01T00:00:00Z": 3} {
			history.Children = append(history.Children, tag("item",
				leaf("instanceType", name), leaf("availabilityZone", Region+"abc"[page:page+1]), leaf("spotPrice", price*share), leaf("timestamp", stamp)))
		}
	}
	return asReply(http.StatusOK, tag("DescribeSpotPriceHistoryResponse", history, leaf("nextToken", []string{"1", "2", ""}[page])))
}

func products(body []byte) reply {
	type term struct{ Field, Value string }
	var request struct{ Filters []term }
	_ = json.Unmarshal(body, &request)
	documents := []string{}
	for name, price := range OnDemandPrices {
		family := "Compute Instance"
		if name == "m6i.metal" {
			family += " (bare metal)"
		}
		if slices.Contains(request.Filters, term{"tenancy", "Dedicated"}) {
			price *= 1.1
		}
		if slices.Contains(request.Filters, term{"productFamily", family}) && slices.Contains(request.Filters, term{"regionCode", Region}) {
			documents = append(documents, fmt.Sprintf(`{"product": {"attributes": {"instanceType": %q}}, "terms": {
				"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": {"unit": "Hrs", "pricePerUnit": {"USD": "%.10f"}}}}},
				"Reserved": {"A.D": {"priceDimensions": {"A.D.E": {"unit": "Quantity", "pricePerUnit": {"USD": "900"}}}}}}}`, name, price))
		}
	}
	text, _ := json.Marshal(map[string]any{"FormatVersion": "aws_v1", "PriceList": documents})
	return reply{http.StatusOK, jsonHeader, text}
}

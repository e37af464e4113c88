package admission_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// listedCluster has the platforms t1 to t199, each with one preset of that many vCPUs, but for those that are withdrawn.
func listedCluster(releases int32, withdrawn ...string) admission.Cluster {
	written, listing := &v1.Catalog{}, provider.Listing{Images: map[string]provider.ListedImage{}}
	for infra := range releases {
		id := fmt.Sprint("image-", infra+1)
		written.Images = append(written.Images, &v1.Image{KubernetesVersion: "1.33.0", InfraVersion: infra + 1, Os: "linux", Id: id})
		listing.Images[id] = provider.ListedImage{Architecture: "amd64"}
	}
	for vcpus := int32(1); vcpus < 200; vcpus++ {
		if name := fmt.Sprint("t", vcpus); !slices.Contains(withdrawn, name) {
			preset := &v1.Preset{Name: catalog.PresetName(0, vcpus, 8), Vcpus: vcpus, MemoryGibibytes: 8}
			listing.Platforms = append(listing.Platforms, &v1.Platform{Name: name, Presets: []*v1.Preset{preset}})
		}
	}
	cluster := newCluster()
	cluster.Catalog = catalog.Complete(written, listing).Catalog
	return cluster
}

var t2OrT4 = template("resources: {platform: t2}, alternatives: [{platform: t4}]")

func TestAPlatformWithOnePresetNeedsNone(t *testing.T) {
	g := createIn(t, listedCluster(1), t2OrT4)
	assert.Equal(t, []group.Offering{{Platform: "t2", Preset: "2vcpu-8gb"}, {Platform: "t4", Preset: "4vcpu-8gb"}}, group.Offerings(g.Current().Revision))
}

func TestAnotherListedPlatformKeepsTheGroupsImage(t *testing.T) {
	g := createIn(t, listedCluster(1), t2OrT4)
	g.cluster = listedCluster(2)
	revision := g.apply(template("resources: {platform: t8}, alternatives: [{platform: t16}]")).GetRevision()
	assert.Equal(t, []string{"image-1", "image-1"}, []string{revision.GetImage().GetId(), revision.GetAlternatives()[0].GetImage().GetId()})
}

func TestAGroupStaysEditableWhenItsPlatformsAreNotListed(t *testing.T) {
	unlisted := listedCluster(0)
	unlisted.Unlisted = errors.New("no listing yet")
	for _, cluster := range []admission.Cluster{listedCluster(1, "t2", "t4"), unlisted} {
		g := createIn(t, listedCluster(1), t2OrT4)
		g.cluster = cluster
		assert.Nil(t, g.apply(t2OrT4, "fixed_node_count: 9").GetRevision())
	}
	_, err := unlisted.Create("id", "web", nil, spec(t, t2OrT4))
	require.Equal(t, unlisted.Unlisted, err, "it is no fault of the spec")
}

func TestAMissNamesTheNearestPlatformsAndWhatTheListingLacks(t *testing.T) {
	cluster := listedCluster(1)
	cluster.Gaps = []string{"the image arm is not one that the provider lists"}
	_, err := cluster.Create("id", "web", nil, spec(t, template("resources: {platform: t7x}")))
	requireProblem(t, err, catalog.FieldPlatform, `such as "t7", "t70", "t71", "t72" or "t73" (in the configuration's catalog, the image arm is not`)
}

func TestAnAlternativeKeepsItsPresetWhateverItsPlatformGets(t *testing.T) {
	for _, presets := range [][]string{{"renamed"}, {"4vcpu-8gb", "another"}} {
		g := createIn(t, listedCluster(1), t2OrT4)
		before := group.Offerings(g.Current().Revision)
		g.cluster = listedCluster(1)
		t4 := g.cluster.Catalog.GetPlatforms()[3]
		t4.Presets = nil
		for _, name := range presets {
			t4.Presets = append(t4.Presets, &v1.Preset{Name: name, Vcpus: 4, MemoryGibibytes: 8})
		}

		g.apply(template("resources: {platform: t2}, alternatives: [{platform: t8}, {platform: t4}]"))

		assert.Subset(t, group.Offerings(g.Current().Revision), before)
	}
}

func TestAGroupCanFallBackToRegularMachinesOfAPlatformThatIsNoLongerListed(t *testing.T) {
	g := createIn(t, listedCluster(1), template("resources: {platform: t2}, preemptible: {}"))
	g.cluster = listedCluster(1, "t2")
	assert.Len(t, g.apply(template("resources: {platform: t2}, preemptible: {}, alternatives: [{preemptible: false}]")).GetRevision().GetAlternatives(), 1)
}

func TestMovingPlatformsAboutOutdatesNoNodeWhateverTheListingSays(t *testing.T) {
	renamed := listedCluster(1)
	for _, i := range []int{1, 3} {
		renamed.Catalog.GetPlatforms()[i].Presets[0].Name = "renamed"
	}
	for _, cluster := range []admission.Cluster{renamed, listedCluster(1, "t2", "t4")} {
		for _, moved := range []string{
			"resources: {platform: t4}, alternatives: [{platform: t2}]",
			"resources: {platform: t4, preset: 4vcpu-8gb}, alternatives: [{platform: t2}]",
			"resources: {platform: t8}, alternatives: [{platform: t2}, {platform: t4}]",
		} {
			g := createIn(t, listedCluster(1), t2OrT4)
			before := g.Current().Revision
			g.cluster = cluster

			g.apply(template(moved))

			assert.Subset(t, group.Offerings(g.Current().Revision), group.Offerings(before), moved)
			assert.Equal(t, group.FamilyOf(before), group.FamilyOf(g.Current().Revision), moved)
		}
	}
}

// twoArchitectures has t2 and t4, with the releases 1 and 2 of an image for each. The provider lists only those with these ids.
func twoArchitectures(armPlatforms []string, ids ...string) admission.Cluster {
	written, listing := &v1.Catalog{}, provider.Listing{Images: map[string]provider.ListedImage{}}
	for platform, architecture := range map[string]string{"t2": "amd64", "t4": "arm64"} {
		listing.Platforms = append(listing.Platforms, &v1.Platform{Name: platform, Presets: []*v1.Preset{{Name: "p", Vcpus: 4, MemoryGibibytes: 8, Architecture: architecture}}})
		for _, infra := range []int32{1, 2} {
			image := &v1.Image{KubernetesVersion: "1.33.0", InfraVersion: infra, Os: "linux", Id: fmt.Sprint(architecture, "-", infra)}
			if image.GetId() == "arm64-2" {
				image.Platforms = armPlatforms
			}
			written.Images = append(written.Images, image)
		}
	}
	for _, id := range ids {
		listing.Images[id] = provider.ListedImage{Architecture: id[:len("amd64")]}
	}
	cluster, done := newCluster(), catalog.Complete(written, listing)
	cluster.Catalog, cluster.Absent = done.Catalog, done.Absent
	return cluster
}

func TestEveryWayToANewReleaseWaitsForTheImageOfEachArchitecture(t *testing.T) {
	for _, armPlatforms := range [][]string{nil, {"t*"}} {
		early := twoArchitectures(armPlatforms, "amd64-1", "arm64-1")
		halfway := twoArchitectures(armPlatforms, "amd64-1", "arm64-1", "amd64-2")
		g, pinned := createIn(t, early, t2OrT4), createIn(t, early, t2OrT4, `version: "1.33-nebius-node.1"`)

		_, err := halfway.Upgrade(g.Group)
		require.ErrorContains(t, err, "doesn't list the image arm64-2")
		_, err = halfway.Update(pinned.Group, pinned.Labels, spec(t, t2OrT4, `version: "1.33-nebius-node.2"`))
		require.ErrorContains(t, err, "doesn't list the image arm64-2")
		_, err = halfway.Create("id", "web", nil, spec(t, t2OrT4))
		require.ErrorContains(t, err, "doesn't list the image arm64-2")

		upgraded, err := twoArchitectures(armPlatforms, "amd64-1", "arm64-1", "amd64-2", "arm64-2").Upgrade(g.Group)
		require.NoError(t, err)
		assert.Equal(t, "arm64-2", upgraded.GetRevision().GetAlternatives()[0].GetImage().GetId())
	}
}

func TestAnUpgradeDoesNotWaitForTheImageOfOtherPlatforms(t *testing.T) {
	g := createIn(t, twoArchitectures(nil, "amd64-1", "arm64-1"), t2OrT4)
	upgraded, err := twoArchitectures([]string{"z*"}, "amd64-1", "arm64-1", "amd64-2").Upgrade(g.Group)
	require.NoError(t, err)
	assert.Equal(t, "amd64-2", upgraded.GetRevision().GetImage().GetId())
}

package kubetest

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/kube"
)

var contactTests = map[string]func(scene){
	"a watch of the UID sees the one that a read returns": func(s scene) {
		uid, err := s.Cluster.UID(s.t.Context())
		require.NoError(s.t, err)
		require.NotEmpty(s.t, uid)
		ctx, stop := context.WithCancel(s.t.Context())
		defer stop()
		var watched string
		s.Cluster.WatchUID(ctx, time.Minute, func(seen string, _ error) {
			if watched = seen; seen != "" {
				stop()
			}
		})
		require.Equal(s.t, uid, watched)
	},

	"a log's mark is written only over the version that was read": func(s scene) {
		ctx, name := s.t.Context(), kube.LogMarkName(s.name, "a cluster")
		none, err := s.Cluster.ReadLogMark(ctx, name)
		require.NoError(s.t, err)
		require.Zero(s.t, none)

		mark := kube.LogMark{LogID: "log", Sequence: 7, GroupID: "web", CommitID: "first", Time: time.Unix(1000, 0).UTC()}
		version, err := s.Cluster.WriteLogMark(ctx, name, mark)
		require.NoError(s.t, err)
		_, err = s.Cluster.WriteLogMark(ctx, name, mark)
		require.Error(s.t, err, "it was made twice")
		mark.Version = version
		stored, err := s.Cluster.ReadLogMark(ctx, name)
		require.NoError(s.t, err)
		require.Equal(s.t, mark, stored)

		mark.Sequence++
		_, err = s.Cluster.WriteLogMark(ctx, name, mark)
		require.NoError(s.t, err)
		_, err = s.Cluster.WriteLogMark(ctx, name, stored)
		require.Error(s.t, err, "it went back")
	},
}

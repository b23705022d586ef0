# Add these to Flink's config.yaml, for the client and the JobManager.
execution.job-status-changed-listeners: io.openlineage.flink.listener.OpenLineageJobStatusChangedListenerFactory
openlineage.flink.enableDetachedJobTracking: "true"

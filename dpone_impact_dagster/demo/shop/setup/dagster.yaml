telemetry:
  enabled: false
nux:
  enabled: false
run_coordinator:
  module: dagster._core.run_coordinator
  class: QueuedRunCoordinator
  config:
    max_concurrent_runs: 1
    dequeue_interval_seconds: 1
    dequeue_use_threads: false
# A new process takes longer to import Dagster and dbt than a run takes, so the daemon runs them.
# That suits a demo only: a run cannot be stopped, and an edit to definitions.py needs a restart.
run_launcher:
  module: dagster._core.launcher.sync_in_memory_run_launcher
  class: SyncInMemoryRunLauncher
# Capturing each step's output takes longer than the steps do. It goes to dagster.log instead.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

"""Blockers, warnings and errors: each has a code for programs and a sentence for people."""

from collections.abc import Iterable
from enum import Enum

from msgspec import Struct


class Finding(Struct, frozen=True, order=True):
    """`code` is a `Code`'s id, then perhaps a colon and its subject. Make one with `Code.finding`.

    It stays text because stored findings hold other releases' codes, and dpone's.
    """

    code: str
    message: str

    @property
    def subject(self) -> str:
        return self.code.partition(":")[2]

    def has(self, *codes: "Code") -> bool:
        return self.code.partition(":")[0] in [code.id for code in codes]

    def worded(self, before: str = "", after: str = "") -> "Finding":
        """The same finding, with more said around its sentence."""
        return Finding(self.code, " ".join(filter(None, (before, self.message, after))))


def sentences(findings: Iterable[Finding]) -> str:
    return " ".join(dict.fromkeys(finding.message for finding in findings))


class Code(Enum):
    """The catalogue: a released id, and its sentence. Like cases share an id."""

    def __init__(self, id: str, sentence: str) -> None:
        self.id, self.sentence = id, sentence

    def finding(self, subject: object = None, **words: object) -> Finding:
        code = self.id if subject is None else f"{self.id}:{subject}"
        return Finding(code, self.sentence.format(subject=subject, **words))

    # Plans, approvals and other decisions
    ABSORBED = (
        "schema_impact.absorbed",
        "The rename in {table} is absorbed by {models}, so nothing further down is impacted. "
        "{which} the migration first: apply it before dbt next builds.",
    )
    AMBIGUOUS_NAME = (
        "schema_impact.ambiguous_name",
        "{name} can mean {rivals}; the readers of each are listed. Say which under "
        "sources.aliases, as in '{name}: {example}'.",
    )
    APPROVAL_EXPIRED = (
        "schema_impact.approval_expired",
        "The approval by {by} expired on {at}{capped}. Approve it again.",
    )
    APPROVAL_FOR_OTHER_PLAN = (
        "schema_impact.approval_impact_plan_id_mismatch",
        "The approval by {by} is for impact_plan_id {was}, and this is {now}: {why}. Review and "
        "approve it again.",
    )
    APPROVAL_FOR_OTHER_SQL = (
        "schema_impact.approval_pack_id_mismatch",
        "The approval by {by} is for pack_id {was}, and this is {now}: {why}. Review and approve "
        "it again.",
    )
    APPROVAL_FROM_THE_FUTURE = (
        "schema_impact.approval_invalid",
        "The approval by {by} has approved_at in the future, {at}.",
    )
    APPROVAL_NOT_YET_VALID = (
        "schema_impact.approval_not_yet_valid",
        "The approval by {by} does not count before {at}.",
    )
    APPROVAL_NO_EMERGENCY_REASON = (
        "schema_impact.approval_invalid",
        "The approval by {by} claims an emergency and gives no reason.",
    )
    APPROVAL_NO_EMERGENCY_RIGHT = (
        "schema_impact.approval_invalid",
        "The approval by {by} claims an emergency, and approval.emergency_approvers does not name "
        "them.",
    )
    APPROVAL_PHASE_UNKNOWN = (
        "schema_impact.approval_invalid",
        "The approval by {by} has through_phase {phase}, and the migration's phases are {phases}.",
    )
    APPROVAL_REQUIRED = "schema_impact.approval_required", "{subject} needs approval: {causes}."
    APPROVAL_REVOKED = (
        "schema_impact.approval_revoked",
        "The approval by {by} was withdrawn on {at}{reason}",
    )
    APPROVAL_SIGNATURE_INVALID = (
        "schema_impact.approval_signature_invalid",
        "The approval by {by} {problem}",
    )
    APPROVAL_UNREADABLE = "schema_impact.approval_invalid", "The approval {error}"
    CASCADE_TAKES = (
        "schema_impact.cascade_takes",
        "Dropping {subject} with CASCADE also drops {holders}. Create again those that must stay.",
    )
    COMPUTED_TABLE_NAMES = (
        "schema_impact.computed_table_names",
        "The plan cannot tell which tables are read by {functions}, where a table's name is put "
        "together at run time. Check what the callers pass.",
    )
    DROP_REFUSED = (
        "schema_impact.drop_refused",
        "PostgreSQL will refuse step {step}: it does not drop {subject} while that is used by "
        "{holders}. Drop or redefine each earlier in the migration.",
    )
    RETYPE_REFUSED = (
        "schema_impact.retype_refused",
        "PostgreSQL will refuse step {step}: it does not change the type of {subject} while that "
        "is used by {holders}. Drop each before that step, and create it again afterwards.",
    )
    QUERY_LOG_UNREAD = (
        "schema_impact.query_log.unread",
        "The query log was not read, so the plan lists none of its readers: {problem}. Put that "
        "right and save a new snapshot, or turn sources.query_log off.",
    )
    REMAKE_LOSES = (
        "schema_impact.remake_loses",
        "{subject} is dropped and created again without {objects}. Add the statements that put "
        "back those that must stay.",
    )
    REPLICA_IDENTITY_LOST = (
        "schema_impact.replica_identity_lost",
        "{subject} is left with no replica identity, and the publication {publications} sends its "
        "changes, so every UPDATE and DELETE of it would fail. In the same migration, give it a "
        "primary key, or REPLICA IDENTITY USING INDEX or FULL.",
    )
    SNAPSHOT_TOO_OLD = (
        "schema_impact.database.too_old",
        "The database snapshot is from an earlier release. It knows nothing of triggers, "
        "functions, rules, policies, publications, grants, indexes, partitions, or ClickHouse's "
        "Distributed, Merge and Buffer tables. Save a new one with `dpone-impact snapshot`.",
    )
    UNIQUE_INDEX_LOST = (
        "schema_impact.unique_index_lost",
        "The unique index {subject} goes with {table}.{column}, so nothing keeps ({key}) unique, "
        "and an ON CONFLICT that relies on it fails. Create one on the columns that stay.",
    )
    COLUMN_UNKNOWN = (
        "schema_impact.column_unknown",
        "The catalog has no column {column} in {table}. {hint}",
    )
    COLUMN_UNKNOWN_TO_READER = (
        "schema_impact.column_unknown",
        "{consumer} is declared to read {column}, and {table} has no such column. {hint}",
    )
    CONCURRENT_ON_PARTITIONS = (
        "migration.sure_to_fail",
        "Statement {statement} will fail: {subject} is partitioned, and cannot be indexed "
        "CONCURRENTLY. {safe_form}",
    )
    CONSUMERS_UNKNOWN = (
        "schema_impact.consumers_unknown",
        "approval.{key} cannot be checked, because evidence is missing from {sources}. Do as the "
        "warning about it says, and plan again.",
    )
    CONSUMER_WITHOUT_OWNER = (
        "schema_impact.consumer_without_owner",
        "Nobody can approve for {unowned}: give each an owner, or set owners.default.",
    )
    DBT_NOT_COMPILED = (
        "schema_impact.dbt_not_compiled",
        "Neither manifest has the compiled SQL of {count}, so a change through a variable is not "
        "seen. Use the manifests of `dbt compile`.",
    )
    DEPENDENCY_GRAPH_EMPTY = (
        "schema_impact.dependency_graph_empty",
        "No source names any consumer, so an empty list does not mean that nobody is hurt. Add a "
        "dbt manifest, OpenLineage events or manual consumers under schema_impact.sources.",
    )
    EMERGENCY = "schema_impact.emergency", "Emergency approval by {by}: {reason}"
    EMERGENCY_UNREVIEWED = (
        "schema_impact.emergency_unreviewed",
        "The emergency approval by {by} on {at} ({reason}) has not been reviewed. Somebody else "
        "does so with `dpone-impact acknowledge {migration} --by NAME`.",
    )
    LOSS_MATCHES_NOTHING = (
        "schema_impact.accept_loss_unknown",
        "{migration} can lose no values of {subject}, so there is no loss to accept.{hint}",
    )
    NOTHING_TO_ACKNOWLEDGE = (
        "schema_impact.nothing_to_acknowledge",
        "{migration} has nothing for {by} to acknowledge: neither somebody else's emergency "
        "approval, nor a deprecation notice for them.{hint}",
    )
    NOTHING_TO_REVOKE = (
        "schema_impact.nothing_to_revoke",
        "No decision by {by} is on record, and revoking withdraws only one's own. To stop the "
        "migration whoever approved it, reject it.",
    )
    NOTIFICATION_UNDELIVERED = "notification.undelivered", "{subject} was not told yet: {error}"
    NOT_AN_EMERGENCY_APPROVER = (
        "schema_impact.not_an_emergency_approver",
        "{by} is not in approval.emergency_approvers.",
    )
    NOT_CONFIRMED = "schema_impact.not_confirmed", "Nothing was approved."
    NOT_RELEASED = (
        "schema_impact.not_released",
        "A run that no person launched applies only in gate mode, on a target with automatic "
        "release, and after a current approval has been materialized.",
    )
    NOT_REVIEWED = (
        "schema_impact.not_reviewed",
        "Review {migration} first: run `dpone-impact plan`.",
    )
    OBJECTION_QUEUED = (
        "schema_impact.objection_queued",
        "A rejection or revocation of {migration} is queued or running in Dagster, as the run "
        "{run}. Wait for it to finish, or cancel it.",
    )
    OWNER_APPROVAL_REQUIRED = (
        "schema_impact.owner_approval_required",
        "{subject} has not approved, and owns {consumers}.",
    )
    PHASE_NOT_APPROVED = (
        "approval.through_phase",
        "The approval ends with the phase {through_phase}, so {subject} needs another one.",
    )
    PLAN_FILE_FOR_OTHER_SQL = (
        "schema_impact.pack_id_mismatch",
        "The plan {path} is for pack_id {was}, not {now}: {why}. Run `dpone-impact plan` again.",
    )
    PLAN_FILE_INVALID = (
        "schema_impact.impact_plan_invalid",
        "The plan {path} was edited, or was not written by dpone-impact. Run `dpone-impact plan` "
        "again.",
    )
    PLAN_FILE_OUT_OF_DATE = (
        "schema_impact.impact_plan_id_mismatch",
        "The plan {path} is out of date: {why}. Run `dpone-impact plan` again.",
    )
    PLAN_ID_REQUIRED = (
        "schema_impact.plan_id_required",
        "Policy requires that an approval names its plan. Run `dpone-impact plan {migration}`, and "
        "use the command that it prints, with --plan-id.",
    )
    NOT_MENDED = (
        "schema_impact.not_mended",
        "Policy requires that no dbt model breaks, and {models} still would. Run `dpone-impact "
        "fix {migration} --write`, mend what it leaves, and compile the project again.",
    )
    REHEARSAL_REQUIRED = (
        "schema_impact.rehearsal_required",
        "Policy requires a rehearsal, and this SQL has had none. Run `dpone-impact rehearse "
        "{migration}`.",
    )
    REVIEW_NOT_COUNTED = (
        "schema_impact.review_not_counted",
        "The GitHub review by {by} does not count: {why}",
    )
    REJECTED = (
        "schema_impact.rejected",
        "{by} rejected it on {at}: {reason}. It stays blocked until they approve or revoke, or the "
        "SQL changes.",
    )
    REVIEWED_OTHER_PLAN = (
        "schema_impact.approval_impact_plan_id_mismatch",
        "{migration} is not what was reviewed: {why}. Review its current plan, {current}, and "
        "approve that.",
    )
    REVIEWED_OTHER_SQL = (
        "schema_impact.approval_pack_id_mismatch",
        "{migration} is not what was reviewed: {why}. Review its current plan, {current}, and "
        "approve that.",
    )
    SCHEMA_ASSUMED = (
        "schema_impact.schema_assumed",
        "{subject} has no schema, and was taken for {taken}. If that is wrong, write its schema, "
        "or set the target's default_schema in impact.yaml.",
    )
    UNGATED = (
        "schema_impact.ungated",
        "This migration is ungated: its manifest has no schema_impact, or disables it.",
    )
    UNKNOWN_DEPENDENCY = (
        "schema_impact.unknown_dependency",
        "{count} could not be analysed and may break: {consumers}. The plan's coverage says why.",
    )

    # Where a migration stands
    ABANDONED = (
        "migration.abandoned",
        "{migration} was abandoned. To try again, write a new migration.",
    )
    APPLY_FAILED = (
        "migration.failed",
        "{kept} Correct the data or the steps that are left and apply again, or retire the "
        "migration with `dpone-impact abandon`.",
    )
    AWAITING_EXTERNAL = (
        "migration.awaiting_external",
        "It waits for your own tool. Afterwards run `dpone-impact mark-applied`.",
    )
    CANNOT_ABANDON = (
        "migration.already_applied",
        "{migration} is applied, so it cannot be abandoned. Roll it back, or undo it with a new "
        "migration.",
    )
    CONTRACT_HAS_NO_ROLLBACK = (
        "migration.no_rollback",
        "{migration} is a contract's version. Restore the earlier file, and that is planned as a "
        "migration of its own.",
    )
    DELETED = (
        "migration.deleted",
        "Its file is not in the project: it was deleted, or is on another branch. Restore the "
        "file, or retire it with `dpone-impact abandon`.",
    )
    DRIFT = (
        "migration.drift",
        "{table} is no longer the table that this migration was planned for: {differences}. Plan "
        "it again from the live table.",
    )
    EARLIER_VERSION = (
        "migration.earlier_version",
        "The half-applied earlier version {pack_id} was abandoned.",
    )
    EDITED_AFTER_APPLY = (
        "migration.edited_after_apply",
        "{migration} was applied as {applied} and has been edited since, so running it could "
        "repeat work. Restore the file, and put the change in a new migration.",
    )
    EDITED_SINCE_APPLIED = (
        "migration.edited",
        "{name} was already applied as {was}, and has been edited since: it is now {now}. Restore "
        "the file, and put the further change in a new migration.",
    )
    EDITED_SINCE_JUDGED = "migration.edited", "{path} was edited after it was judged."
    EMPTY = (
        "migration.empty",
        "{name} holds no statement, so it waits. Write its SQL, or retire it with `dpone-impact "
        "mark-applied`.",
    )
    EXCEEDED_PLAN = (
        "migration.exceeds_plan",
        "The gate would have rolled it back, since the engine did more than the plan shows: {did}. "
        "{why}, and it reaches {consumers}.",
    )
    EXCEEDS_PLAN = (
        "migration.exceeds_plan",
        "The transaction was rolled back, since the engine did more than the plan shows: {did}. "
        "{why}, and it reaches {consumers}. Correct the SQL, or plan it again: the new plan "
        "includes this, so that it can be approved.",
    )
    UNWITNESSED = (
        "migration.unwitnessed",
        "{step} commits by itself, so what it did could not be checked against the plan.",
    )
    EXTERNAL_FAILED = (
        "migration.external_failed",
        "{problem} If it ran any of the SQL, check the database before applying again.",
    )
    EXTERNAL_OUTCOME_UNKNOWN = (
        "migration.outcome_unknown",
        "An external apply of {migration} began and has not reported back. Once it has ended, "
        "check the database, then run `dpone-impact mark-applied` if the migration ran, or "
        "`dpone-impact settle --not-ran` if it did not.",
    )
    EXTERNAL_READS_ROLLBACK = (
        "migration.external_reads_rollback",
        "{path} holds its rollback as live SQL, which nobody has approved. Write it as "
        "`-- dpone-impact: undo` lines, or give the target a command that takes {{path}}.",
    )
    EXTERNAL_ROLLBACK = (
        "migration.external",
        "{migration} is applied by another tool, so roll it back there.",
    )
    EXTERNAL_RUNS_WHOLE = (
        "migration.external_runs_whole",
        "The approval stops at the phase {through_phase}, and an external apply cannot stop there. "
        "Approve the whole migration.",
    )
    INTERRUPTED = (
        "migration.interrupted",
        "The apply that began on {at} was interrupted. Apply again to go on.",
    )
    LAST_APPLY = "migration.last_apply", "The last apply ended as {status}: {why}"
    MALFORMED = "migration.malformed", "Nothing was run: {step} {problem}."
    MAY_BE_TOO_LATE = (
        "migration.started",
        "An apply of {migration} has begun. This stops what has not started, and undoes nothing.",
    )
    MIGRATION_IN_CODE = (
        "migration.in_code",
        "{subject} is a program and not SQL, so it is neither judged nor run. Review it yourself, "
        "and run it with its own tool before the migrations that follow it.",
    )
    NEVER_COMMITS = (
        "migration.malformed",
        "Nothing was run: {step} opens a transaction that its phase never commits.",
    )
    NOT_RENDERED = (
        "migration.not_rendered",
        "What {subject} does is not known, so it carries every risk: {why}.",
    )
    NOT_RENDERED_AGAIN = (
        "migration.not_rendered_again",
        "{subject} has been applied, so its SQL is not rendered again.",
    )
    SURE_TO_FAIL = "migration.sure_to_fail", 'Apply will refuse it, saying: "{refusal}"'
    NOTHING_TO_SETTLE = (
        "migration.nothing_to_settle",
        "Step {step} of {migration} does not wait to be settled. {which}",
    )
    OUTCOME_UNKNOWN = (
        "migration.outcome_unknown",
        "Outcome unknown: {step} was started and never confirmed, and {why}. Look at the data, "
        "then run `dpone-impact settle` on this migration with `--step {number} --ran` if all of "
        "it took effect, or `--step {number} --not-ran` if none of it did or you have undone it. "
        "Then apply again. The statement: {sql}",
    )
    PASSED_OVER = "migration.passed_over", "{subject} is neither judged nor run: {why}."
    PLACEHOLDER_UNFILLED = (
        "migration.placeholder_unfilled",
        "Line {line} holds the placeholder {placeholder}, so it cannot run. Give {subject} a value "
        "under the target's `placeholders` in impact.yaml. If it is plain text, start the file "
        "with `-- dpone-impact: no placeholders`.",
    )
    PHASE_ORDER = (
        "migration.phase_order",
        "The phase {subject} must wait for {skipped}. Nothing was run.",
    )
    REASON = "migration.reason", "{reason}"
    REPEATED = (
        "migration.repeated",
        "The same SQL already ran here as {earlier}, and {later} may have undone it since. If this "
        "file is {earlier} under a new name, run `dpone-impact mark-applied`. If it is meant to "
        "run again, keep both files in the project, or begin this one with `-- dpone-impact: phase "
        "again`.",
    )
    ROLLBACK_EDITED = (
        "migration.edited",
        "{migration} ran here as {pack_id}, and has been edited since. Only the rollback that was "
        "applied with it may run: restore the file, or undo it with a new migration.",
    )
    ROLLING_BACK = (
        "migration.rolling_back",
        "{migration} is half rolled back. Finish with `dpone-impact rollback`.",
    )
    SAME_CONTENT = (
        "migration.same_content",
        "The same SQL already ran here as {earlier}, so it was not run again.",
    )
    SETTLED = "migration.settled", "Step {step} is recorded as {finding}. Apply again to go on."
    STARTED_STEP_EDITED = (
        "migration.edited",
        "An earlier version of {name} is half applied, and its step {step} has been edited since "
        "it ran: {sql}. Only steps that have not started may change. Restore that step, or retire "
        "the earlier version with `dpone-impact abandon`.",
    )
    STEP_LEFT_BEHIND = "migration.left_behind", "Step {step} stays in effect: {sql}"
    STEP_LEFT_IN_DOUBT = (
        "migration.left_behind",
        "Step {step} may have run, in whole or in part: {sql}",
    )
    TABLE_LEFT_BEHIND = (
        "migration.left_behind",
        "The table {subject} is still there. Look at what it holds before dropping it.",
    )
    TEMPORARY_TABLE_LOST = (
        "migration.outcome_unknown",
        "Outcome unknown: the temporary table {tables} ended with its connection, and cannot be "
        "built again now that {step} has run. Finish the remaining steps by hand and run "
        "`dpone-impact mark-applied`, or run `dpone-impact abandon`.",
    )
    RESPONSE_TO_OTHER_SQL = (
        "schema_impact.pack_id_mismatch",
        "{migration} has been edited. Use the link on its new verdict.",
    )
    TOO_LATE = "migration.finished", "{migration} {state}, so there is nothing left to {verb}."
    UNANSWERED_START = (
        "migration.started",
        "An apply began on {at} and has not reported back: it was interrupted, or is still "
        "running. Once it has ended, apply again to go on.",
    )
    WAITS_FOR = (
        "migration.waits_for",
        "The earlier migration {subject} is unfinished and {why}. Apply or abandon it first, or "
        "use mark-applied if it has run.",
    )
    WAITS_FOR_ENVIRONMENT = (
        "migration.waits_for_environment",
        "{subject} must apply this very SQL first, and there it is {stage}.",
    )
    WAITS_FOR_VERSION = (
        "migration.waits_for",
        "The earlier version in {subject} is unfinished. Apply or abandon it first.",
    )
    WINDOW_CLOSED = (
        "migration.window_closed",
        "The apply window of {target} next opens on {opening}.",
    )

    # Releases by Dagster
    RELEASE_ANSWERED = (
        "release.answered",
        "The last apply ended as {status}, so it is not tried again by itself. Approve it again, "
        "or launch apply_job.",
    )
    RELEASE_CANCELLED = (
        "release.cancelled",
        "The run of {job} was cancelled. Approve it again, or launch {job}.",
    )
    RELEASE_GAVE_UP = (
        "release.gave_up",
        "{job} failed {attempts} times, so it is not tried again by itself. Approve it again, or "
        "launch {job}.",
    )
    RELEASE_MANUAL = (
        "release.manual",
        "The target {target} has `release: manual`. Launch apply_job.",
    )
    RELEASE_NEEDS_APPROVAL = (
        "release.approval",
        "Dagster applies it once somebody approves it, or launches apply_job.",
    )

    # Drift
    DRIFT_HAS_CHANGED = (
        "drift.changed",
        "The drift in {subject} is no longer that which you saw, so nothing was accepted. Run "
        "drift_job, and follow the new link on the board.",
    )
    DRIFT_BASELINE_STARTED = (
        "drift.baseline_started",
        "{subject} had no drift baseline. It starts from its last snapshot, or if there is none, "
        "from how it is now.",
    )

    # dpone packs
    PACK_ACTUAL_EDITED = (
        "pack.actual_fingerprint_mismatch",
        "The pack's `actual` was edited: it no longer matches `actual_fingerprint`. {advice}",
    )
    PACK_DDL_IGNORED = (
        "pack.ddl_ignored",
        "The pack has both `phases` and `ddl`. As in dpone, only the phases run.",
    )
    PACK_DESIRED_EDITED = (
        "pack.desired_fingerprint_mismatch",
        "The pack's `desired` was edited: it no longer matches `desired_fingerprint`. {advice}",
    )
    PACK_EDITED = (
        "pack.pack_id_mismatch",
        "The pack was edited after it was planned: it says pack_id {stated}, but its content has "
        "{found}. {advice}",
    )
    PACK_NO_SQL = (
        "pack.no_sql",
        "The pack lists a change to {missing} but has no SQL for it, so it is not applied. Make "
        "the change another way and run `dpone-impact mark-applied`, or plan it with `--strategy "
        "shadow`.",
    )
    PACK_WARNING = "pack.warning", "dpone warns: {text}"

    # Probes of the live data
    PROBE_DUPLICATES = (
        "probe.duplicates",
        "{table} has {duplicates} under the new key ({key}). Remove them, or widen the "
        "key{or_accept}.",
    )
    PROBE_INVALID_INDEX = (
        "probe.invalid_index",
        "The index {index} on {subject} is left over from a failed build and is not valid, yet IF "
        "NOT EXISTS would accept it. Drop it, and apply again.",
    )
    PROBE_LOSS_ACCEPTED = "probe.loss_accepted", "The approval accepts this loss: {problem}"
    PROBE_NOT_COMPARED = (
        "probe.skipped",
        "{subject} was not compared in full with its copy {copy} before the drop: {why}.",
    )
    PROBE_NULLS = (
        "probe.nulls",
        "{subject} is to be NOT NULL, but would be NULL in {rows}. Give them a value "
        "first{or_accept}.",
    )
    PROBE_ROWS_HIDDEN = (
        "probe.rows_hidden",
        "Row security may hide rows of {subject} from this user, so they can be neither probed nor "
        "copied. Apply as a role with BYPASSRLS, or lift it for the migration with NO FORCE ROW "
        "LEVEL SECURITY.",
    )
    PROBE_SHARDED = (
        "probe.sharded",
        "{subject} is replaced on every shard of {cluster}, but its rows would be copied and "
        "compared on one. Rebuild each shard as a target of its own, without ON CLUSTER, or use "
        "`apply: external`.",
    )
    PROBE_SKIPPED = "probe.skipped", "{subject} was not probed: {error}"
    PROBE_VALUES_CHANGED = (
        "probe.values_changed",
        "Changing {subject} from {old} to {new} would alter {values}. Choose a wider "
        "type{or_accept}.",
    )
    PROBE_VALUES_LEFT_BEHIND = (
        "probe.values_left_behind",
        "Dropping {subject} would lose the value of {rows} written since it was copied to {copy}. "
        "Move the writers to the new column and copy those values{or_accept}.",
    )
    PROBE_VALUES_REJECTED = (
        "probe.values_rejected",
        "Changing {subject} from {old} to {new} would fail on {values}. Correct them, or choose "
        "another type.",
    )
    VALIDATION_FAILED = "validation_failed", "A validation failed: {problem}."
    VALIDATION_OVERRULED = "validation_overruled", "The pack's {problem}. {excuse}"

    # Cutovers
    CUTOVER_DIFFERS = (
        "cutover.differs",
        "{shadow} is not a faithful copy of {table}: {difference}. {table} is unchanged. Correct "
        "the backfill in a new migration, and run `dpone-impact abandon` on this one.",
    )
    CUTOVER_FEWER_ROWS = (
        "cutover.fewer_rows",
        "{subject} had {had}, and its replacement has {has:,}. Check that the backfill meant to "
        "leave the rest out.",
    )
    CUTOVER_NOT_RETIRED = (
        "contract.not_retired",
        "{retired} is not the table that the cutover retired, so it was not dropped. If it was "
        "swapped with {table} again, put it back and apply again.",
    )
    CUTOVER_ROWS_ARRIVED = (
        "cutover.rows_arrived",
        "{table} has changed since it was copied, and {shadow} cannot safely be emptied and filled "
        "again. Pause the writers. {next_step}",
    )
    CUTOVER_ROWS_LEFT_BEHIND = (
        "contract.rows_left_behind",
        "{retired} changed after it was copied, and {holds} that {table} lacks, so it was not "
        "dropped. {next_step}",
    )
    CUTOVER_LEAVES_BEHIND = (
        "cutover.leaves_behind",
        "Another table takes the name {subject}, and PostgreSQL leaves these with the old table: "
        "{objects}. In the same migration, create or grant each again for the new table (CREATE OR "
        "REPLACE VIEW after the swap will do for a view), or drop or revoke it by name.",
    )
    CUTOVER_VIEWS_STOP = (
        "cutover.views_stop",
        "After a swap by RENAME, the materialized views that read {subject} get no rows, and "
        "report no error. Swap with EXCHANGE TABLES, or DETACH and ATTACH each view right "
        "afterwards.",
    )
    CUTOVER_WRITERS_ACTIVE = (
        "cutover.writers_active",
        "{table} keeps changing: {shadow} was filled again {times} times and is behind once more. "
        "Nothing was swapped. Pause the writers of {table}, and apply again.",
    )

    # Rollbacks
    ROLLBACK_HALF_APPLIED = (
        "rollback.half_applied",
        "The rollback SQL would also undo {step}, which is not done. Apply again to finish that "
        "phase first, or run `dpone-impact abandon`, which lists what to undo by hand.",
    )
    ROLLBACK_NOTHING_APPLIED = (
        "rollback.nothing_applied",
        "{migration} is {stage} here, so there is nothing to roll back.",
    )
    ROLLBACK_ROWS_IN_SHADOW = (
        "rollback.rows_in_shadow",
        "Rows written since the cutover may be only in {shadow}, which is kept. Copy what you need "
        "into {table}, and drop {shadow} before applying again.",
    )
    ROLLBACK_SHADOW_KEPT = (
        "rollback.shadow_kept",
        "The new table is kept as {shadow}, ready for the next apply.",
    )
    ROLLBACK_TOO_LATE = (
        "rollback.too_late",
        "{migration} cannot be rolled back, because its phase {until} has run. Undo it with a new "
        "migration, or restore a backup.",
    )
    ROLLBACK_UNSUPPORTED = (
        "rollback.unsupported",
        "{migration} has no rollback SQL. Undo it with a new migration.",
    )

    # Rehearsals
    REHEARSAL_CONSUMER_FAILED = (
        "rehearsal.consumer_failed",
        "In rehearsal, {subject} failed: {error}.",
    )
    REHEARSAL_CONSUMER_SKIPPED = (
        "rehearsal.consumer_skipped",
        "{subject} fails even before the migration: {error}",
    )
    REHEARSAL_DONE = "rehearsal.done", "{migration} is {stage} here, so nothing was rehearsed."
    REHEARSAL_GAP = "rehearsal.gap", "In the scratch copy, {gap}"
    REHEARSAL_WRITE_FAILED = (
        "rehearsal.write_failed",
        "After the migration, {verb} on {subject} fails on the copy: {error}. The table has "
        "{fired}. Mend that code in the same migration.",
    )
    REHEARSAL_INCOMPLETE = (
        "rehearsal.inconclusive",
        "The scratch copy cannot run all of {migration}. {errors}",
    )
    REHEARSAL_PREDECESSOR_FAILED = (
        "rehearsal.predecessor_failed",
        "The earlier migration {migration} must run first, and fails. {errors}",
    )
    REHEARSAL_PROBE_DEFERRED = (
        "rehearsal.probe_deferred",
        "The live data was not probed for {step}, since an earlier step changes it. Apply will "
        "probe it.",
    )
    REHEARSAL_SAMPLE_FAILED = (
        "rehearsal.inconclusive",
        "On a sample of the rows, {problem}. That may be due to the sample.",
    )

    # Data contracts
    CONTRACT_DEPARTURE = (
        "contract.departure",
        "{summary}, which departs from {contract}, and no newer version matches. Put the change in "
        "a new version of the contract first.",
    )
    CONTRACT_FIRST_VERSION = (
        "contract.first_version",
        "No earlier version is known, so this one is taken as it is.",
    )
    CONTRACT_MAJOR_VERSION = (
        "contract.major_version",
        "{name} has a breaking change ({change}), but goes from version {old} to {new}. Make it "
        "{major}.0.0.",
    )
    CONTRACT_NOTICE_MISSING = (
        "contract.notice_missing",
        "These consumers of {name} have had no notice: {consumers}.",
    )
    CONTRACT_NOT_CHECKED = (
        "contract.not_checked",
        "{summary}, so it was not checked against {contract}.",
    )
    CONTRACT_SINGLE_VERSION = (
        "contract.single_version",
        "Version {old} of {name} would not be available beside {new}. Serve both with "
        "'dpone-impact conform', or say why not in the custom property 'singleVersionReason'.",
    )
    CONTRACT_UNREADABLE = (
        "contract.unreadable",
        "A contract that may cover this migration's tables cannot be read: {error}",
    )
    CONTRACT_WINDOW_MISSING = (
        "contract.window_missing",
        "{name} names no deprecation window for: {change}. Add the custom property "
        "'deprecationWindow', such as 30d, to {place}.",
    )
    CONTRACT_WINDOW_OPEN = (
        "contract.window_open",
        "The deprecation window of {name} ends on {end:%Y-%m-%d}, in {days} days.{unanswered}",
    )
    CONTRACT_WINDOW_PASSED = (
        "contract.window_passed",
        "The deprecation window of {name} ended before notice was given. Move its end.{unanswered}",
    )

    # Conformed datasets
    CONFORM_CANNOT_EXPAND = (
        "conform.unconvertible",
        "{target}.{column} cannot be expanded: {reason}.",
    )
    CONFORM_CANNOT_REWRITE = "conform.unconvertible", "{migration} cannot be rewritten: {reason}."
    CONFORM_MISFIT = "conform.misfit", "Nothing was added to {name}: {problems}."
    CONFORM_NOT_APPLIED = (
        "conform.not_applied",
        "{target} has not been backfilled. Apply the migration that `dpone-impact conform {spec}` "
        "writes.",
    )
    CONFORM_NOT_GATED = (
        "conform.not_gated",
        "{spec} now fills {target} with SQL that no applied migration holds, so nothing was "
        "loaded, and its readers get no new rows. Restore the spec and its contracts, or apply "
        "this as a migration:\n{sql}",
    )
    CONFORM_NO_CHANGES = (
        "conform.unconvertible",
        "conform rewrites only renames and drops of columns, and {migration} has none.",
    )
    CONFORM_NO_KEY = (
        "conform.no_key",
        "Nothing tells a new row of {source} from one that is in {target} already. Declare a "
        "'primaryKey' that every version has.",
    )
    CONFORM_OTHER_CHANGES = (
        "conform.unconvertible",
        "conform rewrites only renames and drops of columns, and {migration} has more: {change}. "
        "Put that in a migration of its own.",
    )
    CONFORM_RECONCILED = (
        "conform.reconciled",
        "Version {subject}: {rows} reconciled.{clock_changes}",
    )
    CONFORM_UNCONVERTIBLE = (
        "conform.unconvertible",
        "{target} cannot be conformed without guessing. {problems}. A version's 'expressions' can "
        "give the SQL for a column instead.",
    )

    # Errors of the input, the store and the target
    BAD_INPUT = "bad_input", "{message}"
    BASELINE_DAMAGED = (
        "evidence_damaged",
        "{name} in the evidence store {location} is damaged: {error}. Restore it, or start anew "
        "with --rebaseline.",
    )
    CONNECTION_LOST = (
        "connection_lost",
        "The connection was lost {when}: {error}. Nothing was sent twice. Apply again: the ledger "
        "and the catalog will show what ran.",
    )
    CONTRACT_RECORD_DAMAGED = (
        "evidence_damaged",
        "{name} in the evidence store {location} is missing or damaged, so the contract in force "
        "is not known. Restore it from a backup.",
    )
    ERROR = "error", "{message}"
    EVIDENCE_DAMAGED = (
        "evidence_damaged",
        "{name} in the evidence store {location} cannot be trusted: {problem}. Restore it from a "
        "backup.",
    )
    EVIDENCE_UNREACHABLE = (
        "evidence_unreachable",
        "The evidence store {location} cannot be {verb}: {error}",
    )
    FILE_HELD = (
        "lock_held",
        "{path} is held by another process or connection, and was not freed in {seconds:g} s. "
        "Nothing was run. Close it (a dbt run, a shell, another applier) and try again, or raise "
        "lock_timeout.",
    )
    GENERATE_FAILED = "generate_failed", "{pack} was not generated. {why}"
    LEDGER_DAMAGED = (
        "ledger_damaged",
        "Entry {number} of the ledger {table} is damaged ({error}), so what ran of {name} is not "
        "known. Restore the entry before applying.",
    )
    LEDGER_FORMAT = (
        "ledger_format",
        "The ledger {table} has format {version}, and this release reads format {known}. Upgrade "
        "dpone-impact-dagster before using this target.",
    )
    LOCK_BLOCKS = (
        "lock.blocking",
        "Statement {statement} {doing} {subject}{size} under its {lock} lock, which holds out "
        "{whom}. {safe_form}",
    )
    LOCK_HELD_THROUGH = (
        "lock.held_through",
        "Statement {statement} locks {subject}{size} in {lock} mode, and its transaction keeps "
        "that lock through the long work of statement {later}, which holds out {whom}. {safe_form}",
    )
    LOCK_UNKNOWN = (
        "lock.unknown",
        "Statement {statement} runs code whose locks cannot be read, so it may hold out readers "
        "and writers for any length of time. Write out the statements that it runs.",
    )
    LOCK_HELD = (
        "lock_held",
        "Another applier holds this target's lock: {holder}. Nothing was run. {next_step}",
    )
    CANNOT_CHECK = (
        "target.cannot_check",
        "The {subject} target cannot check {what}, because its plugin has no `{method}`. "
        "Add that method, or apply with your own tool through `apply: external`.",
    )
    LOCK_HOLDER_CONNECTED = (
        "lock_held",
        "The lock is held by a session that is still connected: {holder}. PostgreSQL frees it when "
        "that ends. If it is dead: SELECT pg_terminate_backend({pid})",
    )
    LOCK_HOLDER_RUNNING = (
        "lock_held",
        "A statement of the lock's holder ({holder}) is still running, so the lock was kept. Wait "
        "for it, or end it with KILL QUERY WHERE query_id = '{query_id}'.",
    )
    LOCK_LOST = (
        "lock_lost",
        "This session no longer holds the applier's lock, so it stopped between two steps. Connect "
        "to PostgreSQL itself, not through a transaction pooler, and apply again.",
    )
    LOCK_TAKEN = (
        "lock_lost",
        "The lock was taken from this applier by `dpone-impact unlock`, so it stopped between two "
        "steps. Apply again to go on.",
    )
    MISSING_EXTRA = (
        "missing_extra",
        "{need} needs the '{extra}' extra. In a checkout, run `pip install '.[{extra}]'`. From a "
        "git URL, install 'dpone-impact-dagster[{extra}] @ git+…'.",
    )
    MUTATION_REWRITES = (
        "lock.mutation",
        "Statement {statement} {doing} {subject}{size} in a {lock}, which holds nobody out. "
        "{safe_form}",
    )
    OTHER_REPLICA = (
        "replicated",
        "The connection names replicated_host {named}, but {host} answered, and the lock and the "
        "ledger are not there. Connect to {named} itself, not a load balancer.",
    )
    POOLED = (
        "pooled",
        "{place} is a pooler that shares connections between clients, such as PgBouncer in "
        "transaction mode. There a migration could run twice, and our settings would stay with "
        "other clients. Nothing was changed. Connect to PostgreSQL itself, or to a pool in session "
        "mode.",
    )
    REPLICATED_IN_CLOUD = (
        "replicated",
        "ClickHouse Cloud chooses the replica for each request, so no lock there keeps a second "
        "applier out. Nothing was run. Give this target `apply: external`.",
    )
    REPLICATED = (
        "replicated",
        "This migration reaches other replicas ({spreading}), but the lock and the ledger live on "
        "one server, so an applier on another could run it again. Point every applier at this one "
        "and add `replicated_host: {host}` to the connection.",
    )
    RUN_STOPPED = "sql_error", "The run stopped {when}: {error}."
    SQL_ERROR = "sql_error", "{message}"
    STEP_FAILED = "sql_error", "The run stopped at {step}, which failed: {error}.{advice}"


# What `blocking_locks: block` refuses.
BLOCKING_LOCKS = (Code.LOCK_BLOCKS, Code.LOCK_HELD_THROUGH, Code.LOCK_UNKNOWN)
# What `--accept-loss` lifts.
LOSSES = (
    Code.PROBE_VALUES_CHANGED,
    Code.PROBE_VALUES_LEFT_BEHIND,
    Code.PROBE_NULLS,
    Code.PROBE_DUPLICATES,
)
PROBE_REFUSALS = (
    *LOSSES,
    Code.PROBE_VALUES_REJECTED,
    Code.PROBE_ROWS_HIDDEN,
    Code.PROBE_INVALID_INDEX,
)

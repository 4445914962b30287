groups:
  - name: syncledger
    rules:
      # Only replicas report the backlog, so an executor that still answers cannot hide their silence.
      - alert: SyncledgerMetricsMissing
        expr: absent(syncledger_backlog)
        for: 2m
        annotations:
          summary: "No replica reports metrics, so other alerts cannot fire. Check the ledger, the replicas and the scraper's key."
      - alert: SyncledgerExecutorHasNoLedger
        expr: syncledger_ledger_up == 0
        for: 2m
        annotations:
          summary: "Executor {{ $labels.instance }} cannot use the ledger, and delivers nothing. Its log says why."
      - alert: SyncledgerAuthorityDown
        expr: min by (authority) (syncledger_authority_up) == 0
        for: 2m
        annotations:
          summary: "{{ $labels.authority }} is down. Reviews go on, and its part stays owed."
      - alert: SyncledgerStoreWentBack
        expr: max by (store) (syncledger_behind) > 0
        annotations:
          summary: "{{ $labels.store }} has lost commits, and projects wait for it. Run `syncledger audit --repair --all-projects`."
      - alert: SyncledgerLossesRemain
        expr: max(syncledger_losses) > 0
        annotations:
          summary: "A repair could not mend everything. Read the audit, then have an admin accept it."
      - alert: SyncledgerBacklogIsOld
        expr: max by (authority) (syncledger_backlog_oldest_seconds) > 900
        annotations:
          summary: "A decision has waited on {{ $labels.authority }} for over 15 minutes. Run a recovery."
      - alert: SyncledgerAttemptsExhausted
        expr: max by (authority) (syncledger_exhausted) > 0
        annotations:
          summary: "Decisions have no attempt left for {{ $labels.authority }}. Reopen or cancel them."
      - alert: SyncledgerEffectsStayUnknown
        expr: max by (authority) (syncledger_unknown) > 0
        for: 5m
        annotations:
          summary: "Commits to {{ $labels.authority }} have not been settled for five minutes."
      - alert: SyncledgerConflict
        expr: max(syncledger_unacknowledged{state="conflict"}) > 0
        annotations:
          summary: "A store and the ledger disagree about a decision. Run an audit."
      - alert: SyncledgerRefusesRequests
        expr: sum(rate(syncledger_request_seconds_count{status="5xx"}[5m])) > 0.1
        for: 5m
        annotations:
          summary: "Requests are failing: a store is down, or the service is overloaded."

"""The running service.

Sources (`reader`) and HTTP live on the event loop. Each monitor (`runner`) has a bounded queue there. Its
`ledger` writes what waits to the journal (`keeper`), and has the one `scoring_thread` apply it to the
`pipeline`; that thread alone touches decoders and engines. Everyone else reads immutable snapshots, or
listens at the `outbox`. After a restart, `recovery` applies the journal's `entries` again.
"""

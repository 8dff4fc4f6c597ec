"""The running service.

Sources and HTTP live on the event loop. Each monitor has a bounded queue there (`runner`), from which
rounds of deliveries go to the one scoring thread (`scoring_thread`). That thread alone touches decoders
and engines (`pipeline`). Everyone else reads the immutable snapshots that it hands back.
"""

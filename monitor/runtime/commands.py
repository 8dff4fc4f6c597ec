"""From a journalled command to what the engine does."""

from bsimon.monitor.engine.acting import Acting
from bsimon.monitor.storage.entries import (
    Accept,
    Acknowledge,
    Command,
    Pause,
    Relearn,
    RelearnFeature,
    Resume,
    Undo,
)


def perform(command: Command, acting: Acting) -> None:
    match command:
        case Acknowledge():
            acting.acknowledge(command.id)
        case Accept():
            acting.accept(command.id)
        case Pause():
            acting.pause(command.keys, command.seconds)
        case Resume():
            acting.resume(command.keys)
        case Relearn():
            acting.relearn(command.keys)
        case RelearnFeature():
            acting.relearn_feature(command.keys, command.feature)
        case Undo():
            acting.undo(command.keys)

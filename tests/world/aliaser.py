from indexfeed import Aliaser, SourceError
from tests.world.state import STATES


class WorldAliaser(Aliaser):
    def rename(self, names):
        state = STATES[self.context.folder]
        if state.aliaser_down:
            raise SourceError("the directory server is down")
        return {name: state.aliases.get(name, name) for name in names}

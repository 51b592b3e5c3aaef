"""One adapter per peer. Each docstring is that peer's settings, and is printed with the results."""
from .others import S6, WRAPPERS, Dinit, Floor, Nitro, Runit, Supervisord
from .supd import HISTORIES, SUPDS, Supd, name_after

PEERS = {peer.name: peer for peer in (Floor, *SUPDS, Runit, S6, Dinit, Nitro, Supervisord, *WRAPPERS)}
FRESH = [name for name, peer in PEERS.items() if peer.history == "fresh"]
COMPETITORS = [name for name, peer in PEERS.items() if peer not in (Floor, *SUPDS)]

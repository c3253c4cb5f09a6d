from . import cells as cells
from . import cholesky as cholesky
from . import column_steps as column_steps
from . import gaussians as gaussians
from . import losses as losses
from . import maxcut as maxcut
from . import pauli as pauli
from . import ranking as ranking
from . import regressions as regressions
from . import sensing as sensing
from . import sparse_cholesky as sparse_cholesky
from . import tall as tall

supports_avx2: bool
vector_bytes: int
eigen: str
openmp: bool

def thread_limit() -> int: ...
def bound_cores() -> set[int]: ...

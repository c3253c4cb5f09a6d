from . import cells as cells
from . import losses as losses

supports_avx2: bool
vector_bytes: int
eigen: str
openmp: bool

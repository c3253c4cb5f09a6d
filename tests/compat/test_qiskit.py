import numpy as np
import pytest

pytest.importorskip("qiskit_aer")
pytest.importorskip("qiskit_experiments")

from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Statevector, random_unitary, state_fidelity
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_experiments.data_processing import LocalReadoutMitigator
from qiskit_experiments.exceptions import AnalysisError
from qiskit_experiments.library import MitigatedStateTomography, StateTomography
from qiskit_experiments.library.tomography.basis import LocalMeasurementBasis, PauliMeasurementBasis

from bmfast.compat.qiskit import fitter


def lopsided(qubits):
    """An entangled, complex state that changes when its qubits are reordered."""
    circuit = QuantumCircuit(qubits)
    for qubit in range(qubits):
        circuit.u(0.5 + qubit, 0.9 - qubit, 0, qubit)
    circuit.cx(0, 1)
    return circuit


def simulate(experiment, noise=None):
    backend = AerSimulator(noise_model=noise, seed_simulator=1, max_parallel_threads=1)
    return experiment.run(backend, analysis=None, shots=4000).block_for_results()


def states(experiment, data, **options):
    experiment.analysis.set_options(**options)
    found = experiment.analysis.run(data, replace_results=True).block_for_results()
    return found.analysis_results("state", dataframe=True)


def test_state_tomography_of_a_state_that_is_not_symmetric():
    experiment, target = StateTomography(lopsided(3)), Statevector(lopsided(3))
    result = states(experiment, simulate(experiment), fitter=fitter, fitter_options={"tol": 1e-6}).iloc[0]
    assert state_fidelity(result.value, target) > 0.98
    assert state_fidelity(result.value, target.reverse_qargs()) < 0.8
    assert state_fidelity(result.value, target.conjugate()) < 0.8
    assert result.fitter_metadata["certified"]
    assert result.fitter_metadata["gap"] <= 1e-6


def test_readout_mitigation_with_a_different_error_on_each_qubit():
    noise = NoiseModel()
    noise.add_readout_error(ReadoutError([[0.97, 0.03], [0.25, 0.75]]), [0])
    noise.add_readout_error(ReadoutError([[0.85, 0.15], [0.02, 0.98]]), [1])
    experiment = MitigatedStateTomography(lopsided(2), physical_qubits=[1, 0])
    results = states(experiment, simulate(experiment, noise), fitter=fitter, unmitigated_fit=True)
    fidelities = {
        row.mitigated: state_fidelity(row.value, Statevector(lopsided(2))) for row in results.itertuples()
    }
    assert fidelities[True] > 0.95
    assert fidelities[False] < 0.85


@pytest.mark.parametrize("clbits", [False, True])
def test_conditional_states_agree_with_qiskits_own(clbits):
    circuit = lopsided(3)
    if clbits:
        circuit = QuantumCircuit(3, 1).compose(circuit)
        circuit.measure(0, 0)
        experiment = StateTomography(circuit, measurement_indices=[1, 2], conditional_circuit_clbits=True)
    else:
        experiment = StateTomography(circuit)
        experiment.analysis.set_options(conditional_measurement_indices=[2, 0])
    data = simulate(experiment)
    found = []
    for chosen in ("linear_inversion", fitter):
        results = states(experiment, data, fitter=chosen)
        keys = sorted(
            name for name in results if name.startswith("conditional") and "probability" not in name
        )
        weighted = results.conditional_probability * results.value.map(lambda state: state.data)
        found.append(dict(zip(map(tuple, results[keys].to_numpy()), weighted, strict=True)))
    assert found[0].keys() == found[1].keys()
    assert len(found[0]) == (2 if clbits else 36)
    for key, state in found[0].items():
        np.testing.assert_allclose(found[1][key], state, atol=0.03)


@pytest.mark.parametrize("tilted", [True, False])
def test_detectors_are_read_exactly_from_the_basis(tilted):
    if tilted:
        basis = LocalMeasurementBasis("tilted", [random_unitary(2, seed=seed) for seed in range(3)])
    else:
        errors = np.array([[[0.97, 0.25], [0.03, 0.75]], [[0.85, 0.02], [0.15, 0.98]]])
        basis = PauliMeasurementBasis(mitigator=LocalReadoutMitigator(list(errors)))
    rho, indices = DensityMatrix(lopsided(2)).data, list(np.ndindex(3, 3))
    p = [[np.vdot(basis.matrix(index, outcome), rho).real for outcome in range(4)] for index in indices]
    state, _ = fitter(np.array([p]), np.ones(9), indices, np.empty((9, 0)), measurement_basis=basis)
    np.testing.assert_allclose(state, rho, atol=1e-3)


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(AnalysisError, match="not processes"):
        fitter(np.ones((1, 1, 2)), [2], [[0]], [[0]])
    with pytest.raises(AnalysisError, match="at most 12"):
        fitter(np.ones((1, 1, 2**13)), [2**13], [[0] * 13], [[]])
    with pytest.raises(AnalysisError, match="three settings"):
        fitter(np.ones((1, 1, 2)), [2], [[3]], [[]])
    joint = [0.8 * np.diag(row) + 0.2 * np.diag(row[::-1]) for row in np.eye(4)]
    basis = LocalMeasurementBasis("correlated", [QuantumCircuit(1)], qubit_povms={(0, 1): {(0, 0): joint}})
    with pytest.raises(AnalysisError, match="local readout mitigator"):
        fitter(np.ones((1, 1, 4)), [4], [[0, 0]], [[]], measurement_basis=basis)

"""Tensor operators on the samples of PyTorch's own tests, forward and backward."""

import pytest
import torch

from tests.frontends.torch.samples import INFOS, assert_calls_agree, samples_of

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")

FAMILIES = {
    "functions": """
        abs acos acosh angle asin asinh atan atanh ceil cos cosh exp exp2 expm1 floor log log10
        log1p log2 neg reciprocal round round.decimals_3 rsqrt sigmoid sign signbit sin sinc sinh
        sqrt tan tanh trunc isinf isnan logical_not nan_to_num""",
    "special": """
        digamma erf erfc erfinv i0 lgamma polygamma.polygamma_n_1 special.i0e special.i1 special.i1e
        special.log_ndtr special.ndtri special.xlog1py xlogy logcumsumexp""",
    "arithmetic": """
        add sub mul div.no_rounding_mode div.trunc_rounding div.floor_rounding floor_divide fmod
        remainder pow atan2 copysign hypot ldexp logaddexp logaddexp2 nextafter complex polar""",
    "choices": """
        clamp maximum minimum fmax fmin where masked_fill eq ne lt le gt ge logical_and logical_or
        logical_xor""",
    "bits": """
        bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift""",
    "reductions": """
        sum prod mean amax amin argmax argmin any all max.reduction_with_dim max.reduction_no_dim
        min.reduction_with_dim min.reduction_no_dim logsumexp var std var_mean std_mean
        linalg.vector_norm dist cumsum cumprod cummax cummin""",
    "views": """
        clone view expand permute transpose squeeze squeeze.multiple unsqueeze diagonal repeat tril
        triu flip roll slice select split_with_sizes cat constant_pad_nd unfold as_strided
        slice_scatter select_scatter diagonal_scatter fill narrow_copy unbind_copy
        view_as_complex""",
    "creation": "arange full full_like scalar_tensor eye linspace tril_indices triu_indices",
    "indexing": """
        index_select index_add index_copy index_fill index_put gather take put masked_scatter
        scatter scatter_add scatter_reduce.sum scatter_reduce.prod scatter_reduce.mean
        scatter_reduce.amax scatter_reduce.amin index_reduce.mean index_reduce.amax""",
    "searching": "searchsorted bucketize histc nonzero_static",
    "products": "mm bmm mv dot matmul addmm addmv addbmm baddbmm einsum",
    "fourier": "fft.fft fft.ifftn fft.rfft fft.rfftn fft.irfft fft.irfftn fft.hfft fft.ihfft",
    "linalg": """
        linalg.inv linalg.solve linalg.solve_triangular linalg.cholesky linalg.det linalg.slogdet
        linalg.eigvalsh linalg.svdvals linalg.qr pinverse matrix_exp""",
}
# Where the dtype decides what is computed.
TYPED = ["functions", "arithmetic", "choices", "bits", "reductions", "indexing"]


def calls_of(family, dtype, most):
    names = [x for x in FAMILIES[family].split() if dtype in INFOS[x].supported_dtypes("cpu")]
    assert names
    return [call for name in names for call in samples_of(name, dtype, most)]


@pytest.mark.usefixtures("default")
@pytest.mark.parametrize("backend", ["numpy"], indirect=True)
@pytest.mark.parametrize("family", [x for x in FAMILIES if x != "bits"])
def test_float64(family):
    assert_calls_agree(calls_of(family, torch.float64, 6))


@pytest.mark.usefixtures("default")
@pytest.mark.parametrize("backend", ["numpy"], indirect=True)
@pytest.mark.parametrize("family", [*TYPED, "creation"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.bool], ids=str)
def test_integers_and_truth_values(family, dtype):
    assert_calls_agree(calls_of(family, dtype, 2))


@pytest.mark.parametrize("family", ["choices", "reductions", "views", "indexing"])
def test_float32_in_native_code(family):
    assert_calls_agree(calls_of(family, torch.float32, 2))

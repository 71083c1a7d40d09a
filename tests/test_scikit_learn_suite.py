"""scikit-learn's own SVM tests, from the installed package, on our classes."""

import subprocess
import sys
from xml.etree import ElementTree

# docs/migration.md explains each.
DIFFERENCES = {
    "negative weights are an error": [
        "test_negative_sample_weights_mask_all_samples",
        "test_negative_weights_svc_leave_just_one_label",
        "test_negative_weights_svc_leave_two_labels",
        "test_negative_weight_equal_coeffs",
    ],
    "private attributes": [
        "test_tweak_params",
        "test_gamma_scale",
        "test_svc_raises_error_internal_representation",
    ],
    "probability is not deprecated": [
        "test_probability_raises_futurewarning",
        "test_svc_nusvc_probA_probB_deprecated",
    ],
    "wording": ["test_svc_nonfinite_params", "test_hasattr_predict_proba"],
    "max_iter counts other steps": [
        "test_libsvm_convergence_warnings",
        "test_linear_svm_convergence_warnings",
        "test_timeout",
    ],
    "a dense model takes sparse rows": ["test_bad_input"],
    "a kernel of the wrong shape is refused in fit": ["test_svr_errors"],
    "an L1 minimum that is not unique": ["test_linearsvm_liblinear_sample_weight"],
    "rounding on the boundary": ["test_custom_kernel_not_array_input"],
}

SWAP = """
import sys, leansvm, pytest, sklearn.svm
for name in "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR":
    setattr(sklearn.svm, name, getattr(leansvm, name))
pytest.main(sys.argv[1:])
"""


def test_only_the_deliberate_differences_fail(tmp_path):
    modules = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
    options = ["-q", "--junit-xml=results.xml", "--pyargs"]
    subprocess.run([sys.executable, "-c", SWAP, *options, *modules], cwd=tmp_path, check=True)
    cases = list(ElementTree.parse(tmp_path / "results.xml").iter("testcase"))
    failed = [
        case.get("name").partition("[")[0]
        for case in cases
        if {"failure", "error"} & {child.tag for child in case}
    ]
    assert set(failed) == {name for names in DIFFERENCES.values() for name in names}
    assert len(cases) - len(failed) > 150

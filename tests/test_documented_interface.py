"""The imports, options, config ids and overlays that the manual of release 0.2.0 shows, and today's doc snippets.

Programs depend on these names. Add to the lists; an entry is never renamed or removed.
"""

import ast
import inspect
import json
import pkgutil
import re
import shutil
from dataclasses import fields
from pathlib import Path

import av
import numpy as np
import pytest
from monai.bundle import ConfigComponent, ConfigExpression, ConfigParser, ReferenceResolver
from PIL import Image

import monai_fbw
from tests.helpers.command_line import run_fbw
from tests.helpers.dicom import write_ultrasound_dicom
from tests.helpers.environment import REPOSITORY_ROOT, get_shared_path

PLANE_BUNDLE, SWEEP_BUNDLE = "standard_plane_biometry", "blind_sweep_weight"
DATE_KEYWORDS = "ga lmp edd scan_date"
SCAN_KEYWORDS = f"mm_per_px corrections weights out {DATE_KEYWORDS}"
DATE_OPTIONS = "--ga --lmp --edd --scan-date"
SCAN_OPTIONS = f"--mm-per-px --corrections --weights --out --json {DATE_OPTIONS}"

#: Each import path, and the keywords that it is called with.
KEYWORDS_BY_IMPORT = {
    "monai_fbw:measure": SCAN_KEYWORDS,
    "monai_fbw:sweep": f"{SCAN_KEYWORDS} model",
    "monai_fbw:weight": f"bpd_mm hc_mm ac_mm fl_mm bpd_convention {DATE_KEYWORDS}",
    "monai_fbw:evaluate": "labels split weights",
    "monai_fbw:write": "result out",
    "monai_fbw:Result": "exams",
    "monai_fbw:Weight": "method grams interval_g chart centile",
    "monai_fbw.io.formats:open_scan": "",
    "monai_fbw.io.monai_reader:UltrasoundReader": "",
    "monai_fbw.io.panes:find_panes": "",
    "monai_fbw.io.sr:write_dicom": "captures",
    "monai_fbw.pipelines:load_pipeline": "",
    "monai_fbw.simulation.cohort:write_cohort": "",
    "monai_fbw.simulation.rulers:draw_ruler": "mm_per_px style",
    "monai_fbw.transforms:RulerScale": "",
    "monai_fbw.transforms:RulerScaled": "",
    "monai_fbw.transforms:FitEllipse": "plane exact_perimeter",
    "monai_fbw.transforms:FitEllipsed": "plane exact_perimeter",
    "monai_fbw.transforms:FemurLength": "diagonal",
    "monai_fbw.transforms:FemurLengthd": "diagonal",
    "monai_fbw.transforms:Hadlock": "method",
    "monai_fbw.transforms:Hadlockd": "method",
    "monai_fbw.transforms:Intergrowth": "",
    "monai_fbw.transforms:Intergrowthd": "",
}
OPTIONS_BY_COMMAND = {
    "measure": SCAN_OPTIONS,
    "sweep": f"{SCAN_OPTIONS} --model",
    "weight": f"--bpd --hc --ac --fl --bpd-convention --json {DATE_OPTIONS}",
    "evaluate": "--split --out --json",
    "demo": "",
}
#: Programs that run for minutes or in a host's own environment: their source files, and their options and variables.
SETTINGS_BY_SOURCE_PATTERN = {
    "monai_fbw/apps/deploy/*.py": "--workflow --ga --weights FBW_WORKFLOW FBW_GA FBW_WEIGHTS",
    "monai_fbw/apps/label/*.py": "--host --port --allow-origin",
    "scripts/host.py": "label deploy package",
    "scripts/benchmark.py": "",
    "scripts/benchmark_reading.py": "--repeats",
    "scripts/compare_autofb.py": "--side --epochs",
    "scripts/run.py": "",
    "scripts/score_scales.py": "--split",
    "scripts/score_scanner.py": "--weights",
    "scripts/score_sweeps.py": "--sets --exams",
    "scripts/sweep_cohort.py": "",
    "scripts/train_glyphs.py": "",
    "scripts/train_planes.sh": "",
}

AUTOFB_NETWORKS = ("autofb/deeplab_mobilenetv2", "autofb/unet_mobilenetv2", "autofb/unet_resnet50")
REGRESSOR_OVERLAYS = (
    *("fetalclip", "residual", "as_published", "fetalclip residual"),
    *(f"ablations/{name}" for name in ("afs_rafc", "afs_only", "rafc_only", "neither")),
    *(f"baselines/{name}" for name in ("resnet50_waa", "selectga", "usfm", "vifi_clip", "echonet")),
)
REGRESSOR_TRAINING_IDS = """
    manifest name output_dir cache_dir mm_per_px prompts encoder_name encoder_weights window_mm_per_px window_size
    first_pass selection top_k anatomy_share rafc top_l diversity_window pooling temperature hidden_size dropout epochs
    patience batch_size learning_rate views in_memory seed split_seed
"""
#: (bundle, config files in order, ids that the manual sets on them)
CONFIG_COMMANDS = [
    (PLANE_BUNDLE, "inference", "inputs output_dir weights snap_edges edge_weights"),
    (PLANE_BUNDLE, "inference sweep_frames", ""),
    (PLANE_BUNDLE, "inference evaluate", "labels weights part"),
    (PLANE_BUNDLE, "train", "labels output_dir without_scanners final_learning_rate"),
    *((PLANE_BUNDLE, f"train {name}", "labels") for name in ("finetune", "refine", "refine anneal", "polish", "edge")),
    *(
        (PLANE_BUNDLE, f"train autofb/train {network} {loss}", "labels validation_fold")
        for network in AUTOFB_NETWORKS
        for loss in ("", "autofb/weighted")
    ),
    *((PLANE_BUNDLE, f"inference evaluate autofb/inference {name}", "labels folds part") for name in AUTOFB_NETWORKS),
    (SWEEP_BUNDLE, "inference", "inputs mm_per_px output_dir"),
    (SWEEP_BUNDLE, "inference acouslic", "inputs output_dir"),
    (SWEEP_BUNDLE, "train", REGRESSOR_TRAINING_IDS),
    (SWEEP_BUNDLE, "evaluate", "manifest name output_dir cache_dir mm_per_px measure encoder_weights"),
    (SWEEP_BUNDLE, "infer_cohort", "manifest name output_dir mm_per_px encoder_weights"),
    *(
        (SWEEP_BUNDLE, f"{base} {overlay}", "manifest name")
        for base in ("train", "evaluate")
        for overlay in REGRESSOR_OVERLAYS
    ),
    *((SWEEP_BUNDLE, f"evaluate baselines/{name}", "manifest") for name in ("hadlock4", "intergrowth", "mean")),
]

DOCUMENTS = [
    path for pattern in ("README.md", "docs/*.md", "bundles/*/docs/*.md") for path in REPOSITORY_ROOT.glob(pattern)
]
PYTHON_SNIPPETS = [
    pytest.param(source, id=f"{path.relative_to(REPOSITORY_ROOT).as_posix()}-{number}")
    for path in sorted(DOCUMENTS)
    for number, source in enumerate(re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.M | re.S), 1)
]


@pytest.mark.parametrize(("import_path", "keywords"), KEYWORDS_BY_IMPORT.items(), ids=KEYWORDS_BY_IMPORT)
def test_documented_import_accepts_keywords(import_path, keywords):
    assert set(keywords.split()) <= inspect.signature(pkgutil.resolve_name(import_path)).parameters.keys()


@pytest.mark.parametrize(
    ("result_type", "field_names"),
    [
        (monai_fbw.ImageResult, "file frame plane confidence scale area_px calipers_px biometry_mm sd_mm problem"),
        (monai_fbw.ExamResult, "id patient route images biometry_mm sd_mm bpd_convention weights problem notes loops"),
        (monai_fbw.ExamResult, "scan_date ga_days ga_source suggested_age standings"),
    ],
)
def test_result_type_has_documented_fields(result_type, field_names):
    assert set(field_names.split()) <= {field.name for field in fields(result_type)}


def test_api_raises_documented_errors(tmp_path):
    with pytest.raises(monai_fbw.UsageError):
        monai_fbw.weight()
    (tmp_path / "file").touch()
    with pytest.raises(monai_fbw.InputError):
        monai_fbw.write(monai_fbw.weight(hc_mm=295, ac_mm=275), tmp_path / "file" / "report")


@pytest.mark.parametrize(("command", "options"), OPTIONS_BY_COMMAND.items(), ids=OPTIONS_BY_COMMAND)
def test_command_lists_documented_options(command, options, capsys):
    assert run_fbw(command, "--help") == 0
    assert set(options.split()) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out))


@pytest.mark.parametrize(
    "dates", ["--ga 32w", "--lmp 2025-08-02 --scan-date 2026-03-14", "--edd 2026-05-09 --scan-date 2026-03-14"]
)
def test_weight_command_accepts_documented_values(dates, capsys):
    lengths = "--bpd 80 --hc 295 --ac 27.5cm --fl 60 --bpd-convention outer-outer"
    assert run_fbw("weight", *lengths.split(), *dates.split(), "--json") == 0
    (exam,) = json.loads(capsys.readouterr().out)["exams"]
    assert (exam["biometry_mm"], exam["ga_days"]) == ({"bpd": 80, "hc": 295, "ac": 275, "fl": 60}, 32 * 7)


@pytest.mark.parametrize(("pattern", "settings"), SETTINGS_BY_SOURCE_PATTERN.items(), ids=SETTINGS_BY_SOURCE_PATTERN)
def test_program_source_declares_documented_settings(pattern, settings):
    source = "".join(path.read_text("utf-8") for path in REPOSITORY_ROOT.glob(pattern))
    assert source
    assert [setting for setting in settings.split() if f'"{setting}"' not in source] == []


def find_reachable_items(parser):
    """Return, by id, the config items that `python -m monai.bundle run` evaluates. None is instantiated."""
    items, pending_ids = {}, [config_id for config_id in ("initialize", "run", "finalize") if config_id in parser]
    while pending_ids:
        if (config_id := pending_ids.pop()) not in items:
            item = items[config_id] = parser.ref_resolver.get_item(config_id)
            assert item is not None, f"@{config_id} is undefined"
            pending_ids += ReferenceResolver.find_refs_in_config(item.get_config(), config_id)
    return items


def check_component_arguments(component):
    """Import a `_target_`, and check that it accepts the component's keys."""
    name = component.resolve_module_name()
    target = pkgutil.resolve_name(name) if isinstance(name, str) else name
    inspect.signature(target).bind_partial(**component.resolve_args())


def check_expression_attributes(expression, imports):
    """Check that each `module.attribute` in a `$` expression exists."""
    source = re.sub(r"@[\w:#]+", "_", expression.get_config()[1:])
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in imports:
            assert hasattr(imports[node.value.id], node.attr), expression.get_config()


@pytest.mark.parametrize(
    ("bundle", "config_names", "config_ids"),
    [pytest.param(*command, id="+".join([command[0], *command[1].split()])) for command in CONFIG_COMMANDS],
)
def test_bundle_command_resolves_and_uses_documented_ids(bundle, config_names, config_ids):
    config_directory = REPOSITORY_ROOT / "bundles" / bundle / "configs"
    parser = ConfigParser()
    parser.read_config([str(config_directory / f"{name}.yaml") for name in config_names.split()])
    parser.parse()
    for statement in parser.get("imports", []):
        ConfigExpression(statement, globals=parser.globals).evaluate()
    items = find_reachable_items(parser)
    assert set(config_ids.split()) <= items.keys()
    for item in items.values():
        if isinstance(item, ConfigComponent):
            check_component_arguments(item)
        elif isinstance(item, ConfigExpression):
            check_expression_attributes(item, parser.globals)


@pytest.fixture(scope="module")
def snippet_inputs(tmp_path_factory):
    """A directory with the files that the snippets name, from three real planes of about 28 weeks."""
    directory = tmp_path_factory.mktemp("snippets")
    for file, mm_per_px in (
        ("abdomen/Patient00951_Plane2_1_of_1.jpg", 0.160811),
        ("femur/Patient01603_Plane5_1_of_1.jpg", 0.110536),
        ("head/Patient00951_Plane3_3_of_3.jpg", 0.158246),
    ):
        pixels = np.asarray(Image.open(get_shared_path("data", "planes", file)))[:660, :960]
        dicom_path = write_ultrasound_dicom(directory / "scans" / f"{Path(file).parent}.dcm", pixels, mm_per_px)
    shutil.copy(dicom_path, directory / "IM0001")
    Image.fromarray(pixels).save(directory / "head.png")
    with av.open(directory / "sweep.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 25, width=320, height=220)
        for _ in range(10):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels[::3, ::3].copy(), "gray")))
        container.mux(stream.encode())
    return directory


@pytest.fixture(scope="module")
def measured_result(snippet_inputs):
    return monai_fbw.measure(snippet_inputs / "scans")


@pytest.mark.slow
@pytest.mark.parametrize("source", PYTHON_SNIPPETS)
def test_documentation_snippet_runs(source, snippet_inputs, measured_result, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(snippet_inputs, tmp_path / "inputs"))
    assert measured_result.exams[0].weights
    exec(source, {"monai_fbw": monai_fbw, "result": measured_result})


def test_documented_readers_return_frames_and_scale(snippet_inputs):
    from monai.transforms import LoadImage

    from monai_fbw.io.formats import open_scan
    from monai_fbw.io.monai_reader import UltrasoundReader
    from monai_fbw.io.panes import find_panes

    video = open_scan(snippet_inputs / "sweep.mp4")
    frames = video.frames(range(0, video.frame_count, 8), grey=True)
    assert [(index, pixels.shape) for index, pixels in frames] == [(0, (220, 320)), (8, (220, 320))]

    scan = open_scan(snippet_inputs / "IM0001")
    (pane,) = find_panes(scan, scan.frame())
    left, top, right, bottom = pane.box
    assert left < 480 < right
    assert top < 330 < bottom
    assert (pane.scale.source, pane.problem) == ("dicom", None)

    image = LoadImage(reader=UltrasoundReader())(snippet_inputs / "IM0001")
    assert image.shape == (960, 660)
    assert image.meta["mm_per_px"] == pytest.approx((0.158246, 0.158246))


def test_documented_transform_pipeline_estimates_weight(tmp_path):
    from monai.transforms import Compose, LoadImaged

    from monai_fbw.simulation.rulers import draw_ruler
    from monai_fbw.transforms import FemurLengthd, FitEllipsed, Hadlockd, RulerScaled

    rows, columns = np.mgrid[:720, :960]
    screenshot = np.zeros((720, 960), np.uint8)
    draw_ruler(screenshot, 0.2, "voluson")
    images = {
        "image": screenshot,
        "abdomen": np.hypot(rows - 360, columns - 480) <= 220,  # 88 mm in diameter
        "femur": (abs(rows - 360) <= 10) & (abs(columns - 480) <= 150),  # 60 mm long
    }
    for key, pixels in images.items():
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{key}.png")
    pipeline = Compose(
        [
            LoadImaged(["image", "abdomen", "femur"], ensure_channel_first=True),
            RulerScaled("image"),
            FitEllipsed("abdomen", plane="abdomen"),
            FemurLengthd("femur"),
            Hadlockd(method="hadlock_ac_fl"),
        ]
    )
    output = pipeline({key: tmp_path / f"{key}.png" for key in images})
    assert output["mm_per_px"] == pytest.approx((0.2, 0.2), rel=0.01)
    assert (output["biometry_mm"]["ac"], output["biometry_mm"]["fl"]) == pytest.approx((276.5, 60), rel=0.02)
    # Hadlock 1985: log10(EFW) = 1.304 + 0.05281 AC + 0.1938 FL - 0.004 AC FL, in centimetres.
    assert output["weight"].grams == pytest.approx(1834, rel=0.04)

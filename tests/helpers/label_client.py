"""Two clients of a real MONAI Label server: plain HTTP, and the steps of 3D Slicer's module."""

import email
import hashlib
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import requests

from monai_fbw.pipelines.loading import PLANE_BUNDLE
from tests.helpers.hosts import get_site_packages


class LabelServer:
    """A server on 127.0.0.1 and the directory that it serves."""

    def __init__(self, directory, port):
        self.directory, self.url, self.session = directory, f"http://127.0.0.1:{port}", requests.Session()
        self.session.trust_env = False

    def request(self, method, path, status=200, **options):
        """Send a request, assert its status, and return the response."""
        response = self.session.request(method, self.url + path, timeout=300, **options)
        assert response.status_code == status, response.text
        return response

    def run_inference(self, image="", model=PLANE_BUNDLE, files=None, **params):
        """Return the reply's JSON, and the name and bytes of its mask."""
        form = {"params": json.dumps(params)}
        response = self.request("POST", f"/infer/{model}", params={"image": image}, data=form, files=files)
        header = f"Content-Type: {response.headers['content-type']}\r\n\r\n".encode()
        reply, mask = email.message_from_bytes(header + response.content).get_payload()
        return json.loads(reply.get_payload(decode=True)), mask.get_filename(), mask.get_payload(decode=True)

    def submit_label(self, image, name, content, status=200, **params):
        """Upload a label file's bytes, and return the reply's JSON."""
        upload = {"data": {"params": json.dumps(params)}, "files": {"label": (name, content)}}
        return self.request("PUT", "/datastore/label", status, params={"image": image}, **upload).json()


class SlicerSession:
    """What 3D Slicer's MONAI Label module does, with MONAI Label's own client and ITK in place of its scene."""

    def __init__(self, server, temporary_directory):
        site_packages = get_site_packages("label")
        with patch.dict(sys.modules, cgi=SimpleNamespace(**runpy.run_path(site_packages / "cgi.py"))):
            client_module = runpy.run_path(site_packages / "monailabel" / "client" / "client.py")
        self._client_class, self.client_error = (
            client_module["MONAILabelClient"],
            client_module["MONAILabelClientException"],
        )
        self.server, self.directory = server, temporary_directory
        self.sample = self.volume = self.segmentation = self.model = None

    @property
    def client(self):
        return self._client_class(self.server.url, str(self.directory), "user-xyz")

    def fetch_next_sample(self, strategy="least_certain", is_remote=False):
        """Press Next Sample. A remote Slicer downloads the image, and a local one opens its path."""
        self.sample = self.client.next_sample(strategy, {})
        path = Path(self.sample["path"])
        if is_remote:
            content = self.server.request("GET", "/datastore/image", params={"image": self.sample["id"]}).content
            assert self.sample["checksum"] == f"SHA256:{hashlib.sha256(content).hexdigest()}"
            (path := self.directory / self.sample["name"]).write_bytes(content)
        else:  # Slicer would stack the file with any siblings
            assert list(path.parent.iterdir()) == [path]
        self.volume = read_volume(path)
        return self.sample

    def open_and_upload(self, path):
        """Open a file with Add Data, and upload it as NIfTI under its stem, as the first Run does."""
        self.sample, self.volume = {"id": path.stem}, read_volume(path)
        self.client.upload_image(self._save_nifti(self.volume), path.stem)

    def run_model(self, model=PLANE_BUNDLE, **options):
        """Press Run with `options` typed into the options table, load the mask, and return the reply."""
        config = self.client.info()["models"][model]["config"]
        assert options.keys() <= config.keys()
        params = config | options | {"result_extension": ".nrrd", "result_dtype": "uint16", "result_compress": False}
        mask_file, reply = self.client.infer(model, self.sample["id"], params)
        self.segmentation, self.model = read_volume(mask_file), model
        assert self.segmentation.shape == self.volume.shape[:3]
        for key in ("spacing", "origin", "direction"):
            assert np.allclose(self.segmentation[key], self.volume[key], atol=1e-5), key
        return reply

    def submit_label(self):
        """Press Submit Label, and return the reply that Slicer shows under Details."""
        segments = [{"name": name, "idx": index} for index, name in enumerate(self.client.info()["labels"], 1)]
        params = {"label_info": segments, "model": self.model}
        return self.client.save_label(self.sample["id"], self._save_nifti(self.segmentation), params=params)

    def _save_nifti(self, volume):
        import itk

        itk.imwrite(volume, path := str(self.directory / "tmp.nii.gz"))
        return path


def read_volume(path):
    """Read a file as a 3D ITK image of shape (frames, height, width), as Slicer does."""
    import itk

    reader = itk.ImageFileReader[itk.Image[itk.SS, 3]].New(FileName=str(path))
    reader.Update()
    return reader.GetOutput()

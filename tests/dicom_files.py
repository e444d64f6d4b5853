"""DICOM files for tests."""

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from support import noise

FRAMES = noise(0, (5, 20, 30)) * np.uint16(16)
ENCODERS = {
    uid.JPEGLosslessSV1: lambda f: imagecodecs.jpeg8_encode(f, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda f: imagecodecs.jpeg2k_encode(f, codecformat="j2k"),
}


def item(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def write_dicom(path, frames=FRAMES, syntax=uid.ExplicitVRLittleEndian, **attributes):
    data = item(SOPClassUID=uid.OphthalmicTomographyImageStorage, SeriesInstanceUID="1.2.3")
    data.file_meta = FileMetaDataset()
    data.set_pixel_data(frames, "MONOCHROME2", 12)
    if syntax in ENCODERS:
        data.PixelData = encapsulate([bytes(ENCODERS[syntax](frame)) for frame in frames])
        data["PixelData"].VR, data["PixelData"].is_undefined_length = "OB", True
    elif syntax == uid.RLELossless:
        data.compress(syntax)
    data.file_meta.TransferSyntaxUID = syntax
    data.update(attributes)
    path.parent.mkdir(exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path

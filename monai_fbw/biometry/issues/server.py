"""Issues of `fbw serve`."""

from monai_fbw.biometry.issues.template import Template

TEMPLATES = (
    Template("data_directory_in_use", "Another server is using {directory}.", "Stop it, or choose another directory."),
    Template("data_directory_unusable", "{directory} cannot be used: {reason}.", "Choose another directory."),
    Template("data_directory_not_empty", "{directory} holds other files.", "Choose a new or empty directory."),
    Template(
        "data_directory_format",
        "{directory} is not in format version {version}, which this release reads.",
        "Use the release that wrote it.",
    ),
    Template("port_unavailable", "Cannot listen on {host} port {port}: {reason}.", "Choose another address or port."),
    Template("unknown_host_name", "This server does not accept requests for that host name."),
    Template("cross_origin_request", "This server does not accept requests from other sites."),
    Template("token_required", "You are not signed in.", "Reload the page and enter the access token."),
    Template("malformed_request", "The request lacks a value or has one of the wrong kind.", "Reload the page."),
    Template("wrong_token", "That is not the access token."),
    Template("unknown_study", "This study does not exist. It may have been deleted."),
    Template("no_readable_image", "This study has no readable image, so it cannot be dated."),
    Template("unknown_image", "This study has no such image.", "Reload the page."),
    Template(
        "upload_too_large", "The upload is over the limit of {limit_mb:,} MB. Nothing was added.", "Upload it in parts."
    ),
    Template("upload_file_count", "The upload has over {limit:,} files. Nothing was added.", "Upload it in parts."),
    Template("upload_not_scan", "{file} is not a scan in a supported format."),
    Template("upload_not_stored", "{file} is a DICOM index or one of this program's own reports."),
    Template(
        "upload_other_study", "{file} is a DICOM file, which is stored under its own study.", "Drop it on the worklist."
    ),
    Template("upload_needs_dicom", "This is a DICOM study, so only DICOM files can be added to it."),
    Template(
        "measurement_interrupted",
        "The server stopped {attempt_count} times while it measured this study.",
        "Measure it again, or delete it.",
    ),
    Template("result_changed", "The result has changed since this page was loaded.", "Reload it and check it again."),
    Template("no_destination", "No PACS is configured for this server."),
    Template(
        "nothing_to_send", "This study has no DICOM image, so there is no study UID under which to store its report."
    ),
    Template("pacs_unreachable", "The PACS {destination} does not answer.", "The server keeps trying."),
    Template(
        "pacs_rejected",
        "The PACS {destination} rejected the connection.",
        "Ask its administrator to accept reports from the AE title {ae_title}. The server keeps trying.",
    ),
    Template(
        "pacs_unsupported_class",
        "The PACS {destination} does not accept {sop_class}.",
        "Ask its administrator to allow it. The server keeps trying.",
    ),
    Template(
        "pacs_store_failed",
        "The PACS {destination} refused an instance of {sop_class} with status 0x{status:04X}.",
        "The server keeps trying.",
    ),
)

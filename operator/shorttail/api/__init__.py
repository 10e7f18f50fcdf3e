"""The resources that users write. These models are the one source of the CRDs."""

GROUP = "shorttail.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

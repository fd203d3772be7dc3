name: Set up tfwatch
description: >-
  Installs tfwatch, which ends a hung Terraform, OpenTofu or Terragrunt run with one interrupt and
  says why. When the job ends, waits until state has been saved and unlocked.
branding:
  icon: clock
  color: purple

inputs:
  links:
    description: >-
      Whether to supervise the terraform, tofu and terragrunt commands of later steps unchanged.
      Put this action after the steps that install them.
    default: "true"
  version:
    description: The release to install, such as 0.1.0. By default, the version of this action.
  sha256:
    description: The archive's checksum. By default, the one in the release's SHA256SUMS.
  download-url:
    description: >-
      The address of a directory that holds the release's files. By default, the release in this
      action's own repository.

outputs:
  path:
    description: The installed program.

runs:
  using: node24
  main: action/main.mjs
  post: action/post.mjs
  post-if: always()

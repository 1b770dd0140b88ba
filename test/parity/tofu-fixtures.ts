const COMMON = `
variable "size" {
  default = "default"
  validation {
    condition     = var.size != "default"
    error_message = "A var file must set it."
  }
}
check "size" {
  assert {
    condition     = var.size == "small"
    error_message = "Only a warning."
  }
}
output "where" { value = [path.module, path.root, terraform.workspace, basename(path.cwd), var.size] }
`;

export const REFACTORING = {
  create: {
    "modules/app/common.tf": COMMON,
    "modules/app/terraform.tfvars": 'size = "small"\n',
    "modules/app/refactored.tf": `
      resource "terraform_data" "counted" {
        count = 2
        input = count.index
      }
      resource "terraform_data" "moved" { input = "goes into a module" }
      resource "terraform_data" "forgotten" {
        provisioner "local-exec" {
          when    = destroy
          command = "echo deleted > ../../must-not-exist"
        }
      }
      resource "terraform_data" "follower" {
        lifecycle { replace_triggered_by = [terraform_data.size] }
      }`,
    "modules/app/size.tf.json": '{"resource": {"terraform_data": {"size": {"input": "${var.size}"}}}}',
    "modules/app/override.tf": 'resource "terraform_data" "follower" { input = "overridden" }\n',
    "modules/inner/main.tf": 'resource "terraform_data" "moved" { input = path.module }\n',
  },
  change: {
    "modules/app/later.auto.tfvars": 'size = "large"\n',
    "modules/app/refactored.tf": `
      resource "terraform_data" "keyed" {
        for_each = { first = 0 }
        input    = each.value
      }
      moved {
        from = terraform_data.counted[0]
        to   = terraform_data.keyed["first"]
      }
      module "inner" { source = "../inner" }
      moved {
        from = terraform_data.moved
        to   = module.inner.terraform_data.moved
      }
      removed {
        from = terraform_data.forgotten
        lifecycle { destroy = false }
      }
      resource "random_integer" "adopted" {
        for_each = toset(["3", "7"])
        min      = 1
        max      = 9
      }
      import {
        for_each = toset(["3", "7"])
        to       = random_integer.adopted[each.key]
        id       = "\${each.key},1,9"
      }
      resource "terraform_data" "follower" {
        lifecycle { replace_triggered_by = [terraform_data.size] }
      }`,
  },
};

/** Only OpenTofu has provider instances, and only it reads a `.tofu` file. */
export const PROVIDER_FOR_EACH = {
  "modules/app/regions.tf": 'output "shadowed" { value = true }\n',
  "modules/app/regions.tofu": `
    variable "regions" { default = { east = true, west = true, closed = false } }
    provider "random" {
      alias    = "regional"
      for_each = var.regions
    }
    resource "random_integer" "regional" {
      for_each = { for name, open in var.regions : name => name if open }
      provider = random.regional[each.key]
      min      = 1
      max      = 1000
      seed     = each.key
    }`,
};

/** This would list an override file in JSON, so stackctl lays out its folder in another way. */
export const OWN_LISTING = {
  "modules/app/read.json": "{}",
  "modules/app/policies.tf": 'output "policies" { value = fileset(path.module, "*.json") }\n',
};

/** By their paths, with their targets. */
export const LINKS = {
  "modules/app/shared.tf": "../../shared/locals.tf",
  "modules/app/templates": "../../shared/templates",
  "functions/hello/helper.py": "../../shared/helper.py",
  "functions/hello/vendor": "../../shared/vendor",
  "functions/hello/latest": "bootstrap",
};

export const FILES = {
  create: {
    ".gitignore": "builds/\n*.zip\nnode_modules/\nout/\n",
    "site/index.html": "home",
    "site/about/index.html": "about",
    "shared/locals.tf": 'locals { team = "web" }\n',
    "shared/templates/kubeconfig.tftpl": "team: ${team}\n",
    "shared/helper.py": "helper",
    "shared/vendor/lib.py": "lib",
    "functions/hello/bootstrap": "#!/bin/sh\necho one\n",
    "functions/hello/notes.md": "left out",
    "functions/hello/node_modules/pad/index.js": "installed",
    "scripts/describe.sh": `#!/bin/sh
git describe --tags
git log -1 --format=%s
git rev-parse --show-prefix
git branch --show-current
cd "$(git rev-parse --show-toplevel)" && git ls-files site/index.html
`,
    "modules/app/main.tf": `
      locals {
        pages = { for name in fileset("\${path.module}/../../site", "**") : name => filemd5("../../site/\${name}") }
      }
      output "optional" { value = fileexists("\${path.module}/../../site/new.html") }

      resource "local_sensitive_file" "kubeconfig" {
        filename        = "\${path.module}/../../out/kubeconfig"
        content         = templatefile("\${path.module}/templates/kubeconfig.tftpl", { team = local.team })
        file_permission = "0600"
      }
      resource "local_file" "script" {
        filename = "\${path.module}/../../out/greet.sh"
        content  = "#!/bin/sh\\necho \${length(local.pages)} pages\\n"
      }
      resource "terraform_data" "publish" {
        triggers_replace = local.pages
        depends_on       = [module.package]
        provisioner "local-exec" {
          command = <<-END
            node -p "process.argv.slice(1).map((file) => fs.statSync(file, {bigint: true}).mtimeNs).join()" builds/*.zip > ../../out/built.txt
            find ../../site -type f | sort > ../../out/pages.txt
            \${path.module}/../../scripts/describe.sh > ../../out/git.txt
            \${local_file.script.filename} > ../../out/greeting.txt
          END
        }
        provisioner "local-exec" {
          working_dir = "\${path.module}/../../functions/hello"
          command     = "(find . -type l; find . -type f -perm -u+x; ./latest) | sort > ../../out/kinds.txt"
        }
        provisioner "local-exec" {
          when    = destroy
          command = "echo bye > ../../out/farewell.txt"
        }
      }

      data "archive_file" "function" {
        type        = "zip"
        source_dir  = "\${path.module}/../../functions/hello"
        output_path = "\${path.module}/function.zip"
        excludes    = ["*.md"]
      }
      resource "terraform_data" "function" { input = data.archive_file.function.output_base64sha256 }
      output "zip" { value = data.archive_file.function.output_sha256 }

      module "package" {
        source      = "../package"
        source_path = "\${path.module}/../../functions/hello"
      }`,
    // As modules that package functions do: a plan file and a package under builds/, named by a hash of the source.
    // The package's exact time of change is what tells their next plan that it need not be built again.
    "modules/package/build.sh": `#!/bin/sh
cd "$(cat "$1")" && find -L . -type f | sort | xargs cat > "$PACKAGE"
touch -d 2024-01-02T03:04:05.1234567Z "$PACKAGE"
`,
    "modules/package/main.tf": `
      variable "source_path" {}
      variable "artifacts_dir" { default = "builds" }
      locals {
        hash    = sha1(join("", [for name in fileset(var.source_path, "*") : filesha1("\${var.source_path}/\${name}")]))
        package = "\${var.artifacts_dir}/\${local.hash}.zip"
      }
      resource "local_file" "plan" {
        filename = "\${var.artifacts_dir}/\${local.hash}.plan"
        content  = var.source_path
      }
      resource "terraform_data" "build" {
        triggers_replace = local.package
        provisioner "local-exec" {
          interpreter = ["\${path.module}/build.sh"]
          command     = local_file.plan.filename
          environment = { PACKAGE = abspath(local.package) }
        }
      }
      data "local_file" "package" {
        filename   = local.package
        depends_on = [terraform_data.build]
      }
      resource "terraform_data" "deployed" { input = data.local_file.package.content_sha1 }`,
  },
  change: { "site/new.html": "new", "functions/hello/bootstrap": "#!/bin/sh\necho two\n" },
};

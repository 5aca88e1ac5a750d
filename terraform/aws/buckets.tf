# S3 encrypts every object. A bucket that holds anything but the packages is not destroyed.
resource "aws_s3_bucket" "this" {
  for_each      = toset(["artifacts", "backups", "packages"])
  bucket_prefix = "${var.name}-${each.key}-"
}

resource "aws_s3_bucket_public_access_block" "this" {
  for_each                = aws_s3_bucket.this
  bucket                  = each.value.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_lifecycle_configuration" "this" {
  for_each = toset(["artifacts", "backups"])
  bucket   = aws_s3_bucket.this[each.key].id

  rule {
    id     = "tidy"
    status = "Enabled"
    filter {}

    abort_incomplete_multipart_upload {
      days_after_initiation = 2
    }
    dynamic "expiration" {
      for_each = each.key == "backups" ? [var.backups.keep_days] : []
      content {
        days = expiration.value
      }
    }
  }
}

resource "aws_s3_object" "package" {
  for_each = var.packages
  bucket   = aws_s3_bucket.this["packages"].id
  key      = "${each.key}/${filesha256(each.value)}.deb"
  source   = each.value

  lifecycle {
    # The key names the content, wherever the file lies.
    ignore_changes = [source]
  }
}

locals {
  packages = {
    for role, object in aws_s3_object.package : role => {
      command = concat(local.aws, ["s3", "cp", "s3://${object.bucket}/${object.key}", "-"])
      sha256  = filesha256(var.packages[role])
    }
  }
}

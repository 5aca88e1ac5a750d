//! Large files in a real S3-compatible server.

use object_store::aws::AmazonS3Builder;
use porpoise_engine::{BLOB_GRACE, BUCKET_ABOVE_BYTES, Bucket, Error, Retention};
use porpoise_schema::Digest;
use porpoise_testbed::Server;

use crate::retention::{all_keys, tidy_after};
use crate::rig::Rig;

#[tokio::test]
async fn an_object_that_nothing_names_is_deleted_with_its_keys() {
    let Some(minio) = Server::minio("retention in a bucket") else { return };
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
    )]
    rustls::crypto::ring::default_provider().install_default().unwrap();
    let settings =
        minio.aws_variables().into_iter().fold(AmazonS3Builder::new(), |settings, (name, value)| {
            settings.with_config(name.to_ascii_lowercase().parse().unwrap(), value)
        });
    let mut rig = Rig::new().await;
    rig.engine = rig.engine.with_bucket(Some(Bucket::open_with("s3://files/p", settings).await.unwrap()));
    let before = all_keys(&rig).await;

    let bytes = Vec::from_iter((0..=BUCKET_ABOVE_BYTES).map(|at| (at % 251) as u8));
    let digest = Digest::of(&bytes);
    for _ in 0..2 {
        rig.engine.blobs.put_file(digest, bytes.len() as u64, &bytes[..], rig.now).await.unwrap();
    }
    tidy_after(&mut rig, BLOB_GRACE / 2, Retention::default()).await;
    assert!(minio.objects("p") == 1 && rig.engine.blobs.read(digest).await.unwrap() == bytes);
    let without_bucket = rig.other_engine().await.blobs.read(digest).await.map(drop);
    assert!(matches!(without_bucket, Err(Error::Bucket(_))), "{without_bucket:?}");

    tidy_after(&mut rig, BLOB_GRACE, Retention::default()).await;
    assert_eq!((minio.objects("p"), all_keys(&rig).await), (0, before));
}

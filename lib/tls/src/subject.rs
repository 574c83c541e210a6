//! Finds whom a certificate names.

use der::asn1::AnyRef;
use der::{Decode, SliceReader, Tagged};

/// The object identifier 2.5.4.3.
const COMMON_NAME: &[u8] = &[0x55, 0x04, 0x03];

/// That of the subject, if it has exactly one. See section 4.1 of RFC 5280.
pub(crate) fn common_name(certificate: &[u8]) -> Option<String> {
    let signed = parts(AnyRef::from_der(certificate).ok()?).next()?;
    // The serial number, the algorithm, the issuer and the validity come first, after a version that may be absent.
    let subject = parts(signed).filter(|field| !field.tag().is_context_specific()).nth(4)?;
    let pairs = parts(subject).flat_map(parts).map(parts);
    let mut names = pairs.filter_map(|mut pair| (pair.next()?.value() == COMMON_NAME).then(|| pair.next()));
    let name = names.next().filter(|_| names.next().is_none())??;
    String::from_utf8(name.value().to_vec()).ok()
}

/// The values in a sequence or a set, as far as they can be read.
fn parts(whole: AnyRef<'_>) -> impl Iterator<Item = AnyRef<'_>> {
    let mut reader = SliceReader::new(whole.value()).ok();
    std::iter::from_fn(move || AnyRef::decode(reader.as_mut()?).ok())
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

    use super::common_name;

    fn certificate(subject: &[(DnType, &str)]) -> Vec<u8> {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        subject.iter().for_each(|(kind, text)| params.distinguished_name.push(kind.clone(), *text));
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().der().to_vec()
    }

    #[test]
    fn a_subject_must_have_exactly_one_common_name() {
        let (firm, lane) = ((DnType::OrganizationName, "roads"), (DnType::CommonName, "lane-1"));
        let again = (DnType::CustomDnType(vec![2, 5, 4, 3]), "admin");
        assert_eq!(common_name(&certificate(&[firm.clone(), lane.clone()])).as_deref(), Some("lane-1"));
        assert_eq!(common_name(&certificate(&[firm])), None);
        assert_eq!(common_name(&certificate(&[lane, again])), None);
    }

    #[test]
    fn a_length_that_overflows_is_no_name() {
        assert_eq!(common_name(&[&[0x30, 0x0a, 0x30, 0x88][..], &[0xff; 8]].concat()), None);
    }
}
